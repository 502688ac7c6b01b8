# Hands Ingresses with "ingressClassName: alb" to this controller. The chart and the Kustomize base create it too.
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: alb
spec:
  controller: ingress.k8s.aws/alb
