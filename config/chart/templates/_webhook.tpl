{{- /* What all webhook entries have in common. Takes root, name, path, policy, group, version, resource, operations. */}}
{{- define "lbc.webhook" -}}
name: {{ .name }}.elbv2.k8s.aws
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: {{ .policy }}
clientConfig:
  {{- if eq (include "lbc.certificateSource" .root) "user" }}
  caBundle: {{ .root.Values.webhookTLS.caCert | toString | b64enc }}
  {{- end }}
  service:
    name: {{ include "lbc.prefix" .root }}-webhook-service
    namespace: {{ .root.Release.Namespace }}
    path: {{ .path }}
rules:
  - apiGroups: [{{ quote .group }}]
    apiVersions: [{{ .version }}]
    resources: [{{ .resource }}]
    operations: {{ .operations | default (list "CREATE" "UPDATE") | toJson }}
{{- end }}

{{- define "lbc.webhookMetadata" -}}
name: {{ include "lbc.prefix" . }}-webhook
labels: {{- include "lbc.labels" . | nindent 2 }}
{{- if .Values.enableCertManager }}
annotations:
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "lbc.prefix" . }}-serving-cert
{{- end }}
{{- end }}

{{- /* A label selector without its empty halves; {} selects everything. */}}
{{- define "lbc.labelSelector" }}
{{- include "lbc.fields" (. | default dict) | fromYaml | toJson }}
{{- end }}
