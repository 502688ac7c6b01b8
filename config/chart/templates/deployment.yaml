{{- $v := .Values }}
{{- $selector := include "lbc.selector" . | fromYaml }}
{{- $volumes := $v.extraVolumes | default list }}
{{- $mounts := $v.extraVolumeMounts | default list }}
{{- if has (include "lbc.certificateSource" .) (list "cert-manager" "user") }}
{{- $volumes = prepend $volumes (dict "name" "cert" "secret" (dict "secretName" (print (include "lbc.prefix" .) "-tls"))) }}
{{- $mounts = prepend $mounts (dict "name" "cert" "mountPath" "/tmp/k8s-webhook-server/serving-certs" "readOnly" true) }}
{{- end }}
{{- $env := list }}
{{- range $name, $value := $v.env }}
{{- $env = append $env (merge (dict "name" $name) (kindIs "map" $value | ternary $value (dict "value" (include "lbc.text" $value)))) }}
{{- end }}
{{- if $v.envSecretName }}
{{- range $name, $key := dict "AWS_ACCESS_KEY_ID" "key_id" "AWS_SECRET_ACCESS_KEY" "access_key" }}
{{- $source := dict "secretKeyRef" (dict "name" $v.envSecretName "key" $key "optional" true) }}
{{- $env = append $env (dict "name" $name "valueFrom" $source) }}
{{- end }}
{{- end }}
{{- $annotations := dict }}
{{- if not $v.serviceMonitor.enabled }}
{{- $annotations = dict "prometheus.io/scrape" "true" "prometheus.io/port" (include "lbc.metricsPort" .) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "lbc.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lbc.labels" . | nindent 4 }}
  {{- include "lbc.fields" (dict "annotations" $v.deploymentAnnotations) | nindent 2 }}
spec:
  {{- /* A shadow elects no leader, so a second replica would only repeat every AWS read. */}}
  replicas: {{ $v.shadow | ternary (min 1 $v.replicaCount) $v.replicaCount }}
  revisionHistoryLimit: {{ $v.revisionHistoryLimit }}
  {{- include "lbc.fields" (dict "strategy" $v.updateStrategy) | nindent 2 }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      {{- include "lbc.fields" (dict
        "labels" (merge dict $selector ($v.podLabels | default dict))
        "annotations" (mergeOverwrite $annotations ($v.podAnnotations | default dict))
      ) | nindent 6 }}
    spec:
      serviceAccountName: {{ include "lbc.serviceAccount" . }}
      terminationGracePeriodSeconds: {{ $v.terminationGracePeriodSeconds }}
      containers:
        - name: aws-load-balancer-controller
          image: {{ include "lbc.image" . | quote }}
          resources: {{ include "lbc.resources" . }}
          imagePullPolicy: {{ $v.image.pullPolicy }}
          args: {{- include "lbc.args" . | nindent 12 }}
          ports:
            {{- if not $v.shadow }}
            - {name: webhook-server, containerPort: {{ $v.webhookBindPort | default 9443 }}, protocol: TCP}
            {{- end }}
            - {name: metrics-server, containerPort: {{ include "lbc.metricsPort" . }}, protocol: TCP}
          {{- include "lbc.fields" (merge
            (pick $v "envFrom" "livenessProbe" "readinessProbe" "securityContext")
            (dict "env" $env "volumeMounts" $mounts)
          ) | nindent 10 }}
      {{- include "lbc.fields" (merge
        (pick $v "affinity" "dnsPolicy" "hostNetwork" "imagePullSecrets" "nodeSelector" "priorityClassName")
        (pick $v "runtimeClassName" "tolerations" "topologySpreadConstraints")
        (dict "securityContext" $v.podSecurityContext "volumes" $volumes)
      ) | nindent 6 }}
      {{- if and $v.configureDefaultAffinity (not $v.affinity) }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- toYaml $selector | nindent 20 }}
      {{- end }}
      {{- if and $v.configureDefaultAffinity (not $v.topologySpreadConstraints) }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- toYaml $selector | nindent 14 }}
      {{- end }}
