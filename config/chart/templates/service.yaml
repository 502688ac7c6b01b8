{{- if not .Values.shadow }}
{{- $labels := dict "app.kubernetes.io/component" "webhook" "prometheus.io/service-monitor" "false" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "lbc.prefix" . }}-webhook-service
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lbc.labels" . | fromYaml | merge $labels | toYaml | nindent 4 }}
  {{- include "lbc.fields" (dict "annotations" .Values.serviceAnnotations) | nindent 2 }}
spec:
  selector: {{- include "lbc.selector" . | nindent 4 }}
  ports:
    - {name: webhook-server, port: 443, targetPort: webhook-server}
{{- end }}
