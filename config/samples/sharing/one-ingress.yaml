# An Ingress that adopts an ALB, has more hosts than one rule can hold, and is ready to be paused.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: news
  annotations:
    lbc/adopt: arn:aws:elasticloadbalancing:us-west-2:123456789012:loadbalancer/app/legacy/0123456789abcdef
    lbc/paused: "false"
    alb.ingress.kubernetes.io/target-type: ip
    alb.ingress.kubernetes.io/conditions.news: >-
      [{"field": "host-header", "hostHeaderConfig": {"values": [
      "de.example.com", "es.example.com", "fr.example.com", "it.example.com", "nl.example.com", "pl.example.com"]}}]
spec:
  ingressClassName: alb
  rules:
    - http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: news, port: {number: 80}}}}
---
apiVersion: v1
kind: Service
metadata:
  name: news
spec:
  selector: {app: news}
  ports:
    - {port: 80, targetPort: 8080}
