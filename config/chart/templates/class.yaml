{{- if and .Values.createIngressClassResource (not .Values.shadow) }}
{{- $params := .Values.ingressClassParams }}
{{- $class := required "set ingressClass, or createIngressClassResource=false" .Values.ingressClass -}}
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ $class }}
  labels: {{- include "lbc.labels" . | nindent 4 }}
  {{- if .Values.ingressClassConfig.default }}
  annotations:
    ingressclass.kubernetes.io/is-default-class: "true"
  {{- end }}
spec:
  controller: ingress.k8s.aws/alb
  {{- if or $params.name (and $params.create $params.spec) }}
  parameters: {apiGroup: elbv2.k8s.aws, kind: IngressClassParams, name: {{ $params.name | default $class }}}
  {{- end }}
{{- if $params.create }}
---
apiVersion: elbv2.k8s.aws/v1beta1
kind: IngressClassParams
metadata:
  name: {{ $params.name | default $class }}
  labels: {{- include "lbc.labels" . | nindent 4 }}
{{ include "lbc.fields" (pick $params "spec") }}
{{- end }}
{{- end }}
