{{- /* The arguments of `lbc run`, as a YAML list. */}}
{{- define "lbc.args" }}
{{- $v := .Values }}
{{- $flags := dict
  "alb-gateway-max-concurrent-reconciles" $v.albGatewayMaxConcurrentReconciles
  "allowed-certificate-authority-arns" $v.certDiscovery.allowedCertificateAuthorityARNs
  "audit-period" $v.auditPeriod
  "aws-api-endpoints" $v.awsApiEndpoints
  "aws-api-throttle" $v.awsApiThrottle
  "aws-max-retries" $v.awsMaxRetries
  "aws-region" (tpl ($v.region | default "") .)
  "aws-vpc-id" (tpl ($v.vpcId | default "") .)
  "aws-vpc-tags" $v.vpcTags
  "backend-security-group" $v.backendSecurityGroup
  "cluster-name" (tpl ($v.clusterName | default "" | toString) . | required "set clusterName to the name of the cluster")
  "default-load-balancer-scheme" $v.defaultLoadBalancerScheme
  "default-pca-arn" (dig "defaultPCAARN" "" ($v.certManagement | default dict))
  "default-ssl-policy" $v.defaultSSLPolicy
  "default-tags" $v.defaultTags
  "default-target-type" $v.defaultTargetType
  "disable-ingress-class-annotation" $v.disableIngressClassAnnotation
  "disable-ingress-group-name-annotation" $v.disableIngressGroupNameAnnotation
  "disable-restricted-sg-rules" $v.disableRestrictedSecurityGroupRules
  "enable-backend-security-group" $v.enableBackendSecurityGroup
  "enable-endpoint-slices" $v.enableEndpointSlices
  "enable-manage-backend-security-group-rules" $v.enableManageBackendSecurityGroupRules
  "enable-pod-readiness-gate-inject" $v.enablePodReadinessGateInject
  "enable-shield" $v.enableShield
  "enable-waf" $v.enableWaf
  "enable-wafv2" $v.enableWafv2
  "external-managed-tags" $v.externalManagedTags
  "feature-gates" $v.controllerConfig.featureGates
  "globalaccelerator-max-concurrent-reconciles" $v.globalAcceleratorMaxConcurrentReconciles
  "globalaccelerator-max-exponential-backoff-delay" $v.globalAcceleratorMaxExponentialBackoffDelay
  "status-annotation" $v.statusAnnotation
  "takeover" $v.takeover
  "keep-old-rules-for" $v.keepOldRulesFor
  "import-tls-secrets" $v.importTLSSecrets
  "ingress-class" $v.ingressClass
  "ingress-max-concurrent-reconciles" $v.ingressMaxConcurrentReconciles
  "lb-stabilization-monitor-interval" $v.lbStabilizationMonitorInterval
  "leader-election-namespace" .Release.Namespace
  "load-balancer-class" $v.loadBalancerClass
  "log-level" $v.logLevel
  "max-targets-per-target-group" $v.maxTargetsPerTargetGroup
  "metrics-bind-addr" $v.metricsBindAddr
  "nlb-gateway-max-concurrent-reconciles" $v.nlbGatewayMaxConcurrentReconciles
  "service-max-concurrent-reconciles" $v.serviceMaxConcurrentReconciles
  "service-target-eni-security-group-tags" $v.serviceTargetENISGTags
  "sync-period" $v.syncPeriod
  "targetgroupbinding-max-concurrent-reconciles" $v.targetgroupbindingMaxConcurrentReconciles
  "targetgroupbinding-max-exponential-backoff-delay" $v.targetgroupbindingMaxExponentialBackoffDelay
  "targetgroupbinding-requeue-duration" $v.targetgroupbindingRequeueDuration
  "tolerate-non-existent-backend-action" $v.tolerateNonExistentBackendAction
  "tolerate-non-existent-backend-service" $v.tolerateNonExistentBackendService
  "watch-namespace" $v.watchNamespace
  "webhook-bind-port" $v.webhookBindPort
}}
{{- if eq (include "lbc.certificateSource" .) "controller" }}
{{- $prefix := include "lbc.prefix" . }}
{{- /* Not PREFIX-tls: upstream's release owns that Secret, so an upgrade from it deletes it. */}}
{{- $_ := set $flags "webhook-cert-secret" (print $prefix "-webhook-ca") }}
{{- $_ = set $flags "webhook-service" (print $prefix "-webhook-service") }}
{{- $_ = set $flags "webhook-configuration" (print $prefix "-webhook") }}
{{- end }}
{{- $args := $v.shadow | ternary (list "--dry-run") list }}
{{- range $flag, $value := $flags }}
{{- with include "lbc.flagValue" (list $value) }}{{ $args = append $args (print "--" $flag "=" .) }}{{ end }}
{{- end }}
{{- concat $args ($v.extraArgs | default list) | toYaml }}
{{- end }}

{{- /* Not empty if the arguments switch the feature gate on. Takes a list of the root and the gate. */}}
{{- define "lbc.hasGate" }}
{{- if regexMatch (print "(?im)" (last .) "=(true|t|1)(,|$)") (include "lbc.args" (first .)) }}true{{ end }}
{{- end }}

{{- /* One value in flag syntax; false and 0 are values too. It comes in a list, as it may be nil. */}}
{{- define "lbc.flagValue" }}
{{- $value := first . }}
{{- if kindIs "map" $value }}
{{- $pairs := list }}
{{- /* Not lbc.text: a number in an AWS tag must come out as it does from upstream's chart. */}}
{{- range $key, $item := $value }}{{ $pairs = append $pairs (print $key "=" (toString $item)) }}{{ end }}
{{- join "," $pairs }}
{{- else if kindIs "slice" $value }}{{ join "," $value }}
{{- else if not (kindIs "invalid" $value) }}{{ include "lbc.text" $value }}
{{- end }}
{{- end }}
