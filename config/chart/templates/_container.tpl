{{- define "lbc.image" -}}
{{- $image := .Values.image -}}
{{- if regexMatch "(^|/)(eks|amazon)/aws-load-balancer-controller$" $image.repository -}}
{{- fail "image.repository is upstream's image, which this chart cannot run. Set image.repository and image.tag to lbc's." -}}
{{- end -}}
{{- if and $image.digest (not (regexMatch "^sha256:[0-9a-f]{64}$" (toString $image.digest))) -}}
{{- fail "image.digest is not a digest. Give sha256: and 64 hexadecimal digits." -}}
{{- end -}}
{{- print $image.repository ":" ($image.tag | default .Chart.AppVersion | include "lbc.text") -}}
{{- with $image.digest }}@{{ . }}{{ end -}}
{{- end -}}

{{/* A default request above a user's limit would get the pod refused. */}}
{{- define "lbc.resources" -}}
{{- $resources := deepCopy (.Values.resources | default dict) -}}
{{- $requests := $resources.requests | default dict -}}
{{- range $name, $amount := dict "cpu" "100m" "memory" "128Mi" -}}
{{- if not (or (hasKey $requests $name) (hasKey ($resources.limits | default dict) $name)) -}}
{{- $_ := set $requests $name $amount -}}
{{- end -}}
{{- end -}}
{{- set $resources "requests" $requests | toJson -}}
{{- end -}}
