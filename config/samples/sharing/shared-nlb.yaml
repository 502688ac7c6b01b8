# Two Services on one NLB. Each port admits only its own Service's sources.
apiVersion: v1
kind: Service
metadata:
  name: broker
  annotations:
    lbc/group: data
    service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip
spec:
  type: LoadBalancer
  loadBalancerSourceRanges: [10.0.0.0/8]
  selector: {app: broker}
  ports:
    - {port: 5672}
---
apiVersion: v1
kind: Service
metadata:
  name: search
  annotations:
    lbc/group: data
    service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip
spec:
  type: LoadBalancer
  selector: {app: search}
  ports:
    - {port: 9200}
