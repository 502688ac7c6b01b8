{{- /* Values that would otherwise be ignored, or do harm. Unknown keys are caught by values.schema.json. */}}
{{- $v := .Values }}

{{- if ($v.autoscaling | default dict).enabled }}
{{- fail "autoscaling.enabled is not supported: only the leader does the work, so set replicaCount instead" }}
{{- end }}

{{- $given := list $v.webhookTLS.caCert $v.webhookTLS.cert $v.webhookTLS.key | compact | len }}
{{- if has $given (list 1 2) }}{{ fail "webhookTLS needs all of caCert, cert and key" }}{{ end }}
{{- if and $given $v.enableCertManager }}{{ fail "set webhookTLS or enableCertManager, not both" }}{{ end }}

{{- if and $v.shadow .Release.IsUpgrade }}
{{- $active := lookup "apps/v1" "Deployment" .Release.Namespace (include "lbc.activeName" .) }}
{{- if eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $active) .Release.Name }}
{{- fail "shadow would remove the working controller of this release: install it under another release name" }}
{{- end }}
{{- end }}
