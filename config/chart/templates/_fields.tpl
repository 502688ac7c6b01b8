{{- /* The entries of a dict that are not empty, as YAML; nothing when all are. */}}
{{- define "lbc.fields" }}
{{- $kept := dict }}
{{- range $key, $value := . }}{{ if $value }}{{ $_ := set $kept $key $value }}{{ end }}{{ end }}
{{- with $kept }}{{ toYaml . }}{{ end }}
{{- end }}
