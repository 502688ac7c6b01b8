{{- /* The certificate as mounted files. Names and subjects are upstream's, so that an upgrade reissues nothing. */}}
{{- $prefix := include "lbc.prefix" . }}
{{- $source := include "lbc.certificateSource" . }}
{{- $settings := .Values.certManager }}
{{- if eq $source "user" -}}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $prefix }}-tls
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lbc.labels" . | nindent 4 }}
data:
  ca.crt: {{ .Values.webhookTLS.caCert | toString | b64enc }}
  tls.crt: {{ .Values.webhookTLS.cert | toString | b64enc }}
  tls.key: {{ .Values.webhookTLS.key | toString | b64enc }}
{{- else if eq $source "cert-manager" }}
{{- $host := print $prefix "-webhook-service." .Release.Namespace ".svc" -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $prefix }}-serving-cert
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lbc.labels" . | nindent 4 }}
spec:
  secretName: {{ $prefix }}-tls
  dnsNames: [{{ $host }}, {{ $host }}.{{ .Values.cluster.dnsDomain }}]
  issuerRef: {{ $settings.issuerRef | default (dict "kind" "Issuer" "name" (print $prefix "-root-issuer")) | toJson }}
  {{- include "lbc.fields" (pick $settings "duration" "renewBefore" "revisionHistoryLimit") | nindent 2 }}
{{- if not $settings.issuerRef }}
{{- /* A CA that outlives the serving certificate keeps the bundle valid across renewals. */}}
{{- range $name, $spec := dict
  "selfsigned" (dict "selfSigned" dict)
  "root" (dict "ca" (dict "secretName" (print $prefix "-root-cert")))
}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $prefix }}-{{ $name }}-issuer
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "lbc.labels" $ | nindent 4 }}
spec: {{ toJson $spec }}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $prefix }}-root-cert
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lbc.labels" . | nindent 4 }}
spec:
  isCA: true
  secretName: {{ $prefix }}-root-cert
  issuerRef: {name: {{ $prefix }}-selfsigned-issuer}
  commonName: ca.webhook.aws-load-balancer-controller
  subject: {organizations: [aws-load-balancer-controller]}
  duration: {{ $settings.rootCert.duration }}
{{- end }}
{{- end }}
