# An NLB that another account can reach through PrivateLink.
apiVersion: v1
kind: Service
metadata:
  name: ledger
  annotations:
    lbc/endpoint-service: "true"
    lbc/endpoint-service-principals: arn:aws:iam::210987654321:root
    service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip
spec:
  type: LoadBalancer
  selector: {app: ledger}
  ports:
    - {port: 8443}
