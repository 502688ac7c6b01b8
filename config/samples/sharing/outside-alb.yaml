# Rules on an ALB that Terraform, or another cluster, owns.
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: edge
  annotations:
    lbc/load-balancer: arn:aws:elasticloadbalancing:us-west-2:123456789012:loadbalancer/app/edge/0123456789abcdef
    lbc/rule-priorities: 100-199
spec:
  controller: ingress.k8s.aws/alb
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: blog
  annotations:
    alb.ingress.kubernetes.io/target-type: ip
spec:
  ingressClassName: edge
  rules:
    - host: blog.example.com
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: blog, port: {number: 80}}}}
---
apiVersion: v1
kind: Service
metadata:
  name: blog
spec:
  selector: {app: blog}
  ports:
    - {port: 80, targetPort: 8080}
