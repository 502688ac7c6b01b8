{{- if and (gt (int .Values.replicaCount) 1) (not .Values.shadow) }}
{{- $budget := .Values.podDisruptionBudget | default dict -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "lbc.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lbc.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "lbc.selector" . | nindent 6 }}
  {{- if not (pick $budget "minAvailable" "maxUnavailable") }}
  maxUnavailable: 1
  {{- end }}
  {{- with $budget }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}
