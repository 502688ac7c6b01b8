{{- /* The entries of a dict that are not empty, as YAML; nothing when all are. */}}
{{- define "lbc.fields" }}
{{- $kept := dict }}
{{- range $key, $value := . }}{{ if $value }}{{ $_ := set $kept $key $value }}{{ end }}{{ end }}
{{- with $kept }}{{ toYaml . }}{{ end }}
{{- end }}

{{- /* A value as text. Helm reads a file's numbers as floats, and would write 1000000 as 1e+06. */}}
{{- define "lbc.text" }}
{{- if kindIs "float64" . }}{{ toJson . }}{{ else }}{{ toString . }}{{ end }}
{{- end }}
