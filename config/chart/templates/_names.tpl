{{- /* Names and selector labels are upstream's, so that its release upgrades in place. A shadow's all differ. */}}

{{- define "lbc.baseName" }}
{{- .Values.nameOverride | default "aws-load-balancer-controller" }}
{{- end }}

{{- define "lbc.activeName" }}
{{- $base := include "lbc.baseName" . }}
{{- $own := contains $base .Release.Name | ternary .Release.Name (print .Release.Name "-" $base) }}
{{- .Values.fullnameOverride | default $own | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- /* Takes the root context and a name. */}}
{{- define "lbc.marked" }}
{{- $suffix := (first .).Values.shadow | ternary "-shadow" "" }}
{{- last . | trunc (sub 63 (len $suffix) | int) | trimSuffix "-" }}{{ $suffix }}
{{- end }}

{{- define "lbc.app" }}{{ include "lbc.marked" (list . (include "lbc.baseName" .)) }}{{ end }}

{{- define "lbc.name" }}{{ include "lbc.marked" (list . (include "lbc.activeName" .)) }}{{ end }}

{{- /* Starts the name of everything that belongs to the webhooks. */}}
{{- define "lbc.prefix" }}
{{- .Values.nameOverride | default "aws-load-balancer" | trunc 42 | trimSuffix "-" }}
{{- end }}

{{- define "lbc.serviceAccount" }}
{{- $account := .Values.serviceAccount }}
{{- if not $account.create }}{{ $account.name | default "default" }}
{{- else if $account.name }}{{ $account.name }}{{ if .Values.shadow }}-shadow{{ end }}
{{- else }}{{ include "lbc.name" . }}
{{- end }}
{{- end }}

{{- define "lbc.selector" -}}
app.kubernetes.io/name: {{ include "lbc.app" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "lbc.labels" }}
{{- $labels := include "lbc.selector" . | fromYaml }}
{{- $_ := set $labels "app.kubernetes.io/version" .Chart.AppVersion }}
{{- $_ = set $labels "app.kubernetes.io/managed-by" .Release.Service }}
{{- $_ = set $labels "helm.sh/chart" (print .Chart.Name "-" .Chart.Version | replace "+" "_") }}
{{- merge $labels (.Values.additionalLabels | default dict) | toYaml }}
{{- end }}

{{- /* Who provides the webhook certificate: "controller", "cert-manager", "user", or nobody. */}}
{{- define "lbc.certificateSource" }}
{{- if .Values.shadow }}
{{- else if .Values.enableCertManager }}cert-manager
{{- else if .Values.webhookTLS.cert }}user
{{- else }}controller
{{- end }}
{{- end }}

{{- define "lbc.metricsPort" }}
{{- .Values.metricsBindAddr | default "" | toString | regexFind ":[0-9]+$" | trimPrefix ":" | default "8080" }}
{{- end }}
