{{- $account := .Values.serviceAccount }}
{{- if $account.create -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "lbc.serviceAccount" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lbc.labels" . | nindent 4 }}
  {{- tpl (include "lbc.fields" (pick $account "annotations")) . | nindent 2 }}
automountServiceAccountToken: {{ $account.automountServiceAccountToken }}
{{ include "lbc.fields" (pick $account "imagePullSecrets") }}
{{- end }}
