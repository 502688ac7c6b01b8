{{- $monitor := .Values.serviceMonitor }}
{{- if $monitor.enabled -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "lbc.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lbc.labels" . | nindent 4 }}
  {{- include "lbc.fields" (dict "annotations" .Values.serviceAnnotations) | nindent 2 }}
spec:
  selector: {{- include "lbc.selector" . | nindent 4 }}
  ports:
    - {name: metrics-server, port: 8080, targetPort: metrics-server}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "lbc.name" . }}
  namespace: {{ $monitor.namespace | default .Release.Namespace }}
  labels: {{- merge dict ($monitor.additionalLabels | default dict) (include "lbc.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/instance
  namespaceSelector:
    matchNames: [{{ .Release.Namespace }}]
  selector:
    matchLabels: {{- include "lbc.selector" . | nindent 6 }}
    matchExpressions:
      - {key: prometheus.io/service-monitor, operator: NotIn, values: ["false"]}
  endpoints:
    - port: metrics-server
      {{- include "lbc.fields" (pick $monitor "interval" "scrapeTimeout" "relabelings" "metricRelabelings") | nindent 6 }}
{{- end }}
