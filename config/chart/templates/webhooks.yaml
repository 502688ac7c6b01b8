{{- if not .Values.shadow }}
{{- $v := .Values }}
{{- /* The release's own pods and IngressClassParams must be admitted while no replica is up. */}}
{{- $notOurs := dict "key" "app.kubernetes.io/name" "operator" "NotIn" "values" (list (include "lbc.app" .)) }}
{{- $pods := dict "matchLabels" $v.objectSelector.matchLabels "matchExpressions" (prepend ($v.objectSelector.matchExpressions | default list) $notOurs) }}
{{- $pod := dict "root" . "path" "/mutate-v1-pod" "policy" $v.podMutatorWebhookConfig.failurePolicy "group" "" "version" "v1" "resource" "pods" "operations" (list "CREATE") }}
{{- $service := $v.serviceMutatorWebhookConfig }}
{{- $ingress := $v.webhookConfig }}
{{- /* These flags are enforced at admission, so an Ingress let through unchecked would get around them. */}}
{{- $guardsTenants := regexMatch "(?im)--disable-ingress-[a-z-]+-annotation(=(true|t|1))?$" (include "lbc.args" .) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "lbc.webhookMetadata" . | nindent 2 }}
webhooks:
  {{- $gates := "elbv2.k8s.aws/pod-readiness-gate-inject" }}
  {{- $notSystem := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list "kube-system") }}
  # The namespaces that ask for readiness gates. Only these get a failure policy other than Ignore.
  - {{ include "lbc.webhook" (set $pod "name" "mpod") | indent 4 | trim }}
    # Containers that later webhooks add need the sleep too.
    reinvocationPolicy: IfNeeded
    objectSelector: {{ include "lbc.labelSelector" $pods }}
    namespaceSelector:
      matchExpressions:
        - {{ toJson $notSystem }}
        {{- with $v.webhookNamespaceSelectors }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - {key: {{ $gates }}, operator: In, values: [enabled]}
        {{- end }}
  {{- $ignoring := merge (dict "policy" "Ignore") (omit $pod "policy") }}
  {{- if not $v.webhookNamespaceSelectors }}
  # The namespaces that say nothing.
  - {{ include "lbc.webhook" (set $ignoring "name" "mpod-default") | indent 4 | trim }}
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 5 # the longest that an unreachable controller delays a pod
    objectSelector: {{ include "lbc.labelSelector" $pods }}
    namespaceSelector:
      matchExpressions:
        - {{ toJson $notSystem }}
        - {key: {{ $gates }}, operator: NotIn, values: [enabled, disabled]}
  {{- end }}
  # The namespaces that ask only for safe termination.
  - {{ include "lbc.webhook" (set $ignoring "name" "mpod-safe-termination") | indent 4 | trim }}
    reinvocationPolicy: IfNeeded
    objectSelector: {{ include "lbc.labelSelector" $pods }}
    namespaceSelector:
      matchExpressions:
        - {{ toJson $notSystem }}
        - {key: lbc/safe-termination, operator: In, values: [enabled]}
        {{- if not $v.webhookNamespaceSelectors }}
        - {key: {{ $gates }}, operator: In, values: [disabled]}
        {{- end }}
  {{- $injection := merge (dict "policy" "Fail") (omit $pod "policy") }}
  - {{ include "lbc.webhook" (set (set $injection "name" "quicid") "path" "/mutate-v1-pod-server-id") | indent 4 | trim }}
    objectSelector: {{ include "lbc.labelSelector" $pods }}
    namespaceSelector:
      matchExpressions:
        {{- with $v.webhookNamespaceSelectors }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - {key: elbv2.k8s.aws/quic-server-id-inject, operator: In, values: [enabled]}
        {{- end }}
    matchConditions:
      - name: names-its-containers
        expression: >-
          has(object.metadata.annotations) &&
          'service.beta.kubernetes.io/aws-load-balancer-quic-enabled-containers' in object.metadata.annotations
  {{- if include "lbc.hasGate" (list . "ALBTargetControlAgent") }}
  {{- $agent := "elbv2.k8s.aws/alb-target-control-agent" }}
  - {{ include "lbc.webhook" (set (set $injection "name" "alb-target-control-namespace") "path" "/mutate-alb-target-control-namespace-v1-pod") | indent 4 | trim }}
    namespaceSelector:
      matchExpressions: [{key: {{ $agent }}-injection, operator: In, values: [enabled]}]
    objectSelector:
      matchExpressions: [{{ toJson $notOurs }}, {key: {{ $agent }}-inject, operator: NotIn, values: ["false"]}]
  - {{ include "lbc.webhook" (set (set $injection "name" "alb-target-control-object") "path" "/mutate-alb-target-control-object-v1-pod") | indent 4 | trim }}
    namespaceSelector:
      matchExpressions: [{key: {{ $agent }}-injection, operator: DoesNotExist}]
    objectSelector:
      matchExpressions: [{{ toJson $notOurs }}, {key: {{ $agent }}-inject, operator: In, values: ["true"]}]
  {{- end }}
  {{- if $v.enableServiceMutatorWebhook }}
  - {{ include "lbc.webhook" (dict "root" . "name" "mservice" "path" "/mutate-v1-service" "policy" $service.failurePolicy
      "group" "" "version" "v1" "resource" "services" "operations" $service.operations) | indent 4 | trim }}
    objectSelector: {{ include "lbc.labelSelector" $service.objectSelector }}
    namespaceSelector: {{ include "lbc.labelSelector" (dict "matchExpressions" $service.namespaceSelectors) }}
    matchConditions:
      - name: load-balancer-without-class
        expression: object.spec.type == 'LoadBalancer' && !has(object.spec.loadBalancerClass)
  {{- end }}
  - {{ include "lbc.webhook" (dict "root" . "name" "mtargetgroupbinding" "policy" "Fail"
      "path" "/mutate-elbv2-k8s-aws-v1beta1-targetgroupbinding"
      "group" "elbv2.k8s.aws" "version" "v1beta1" "resource" "targetgroupbindings") | indent 4 | trim }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- include "lbc.webhookMetadata" . | nindent 2 }}
webhooks:
  - {{ include "lbc.webhook" (dict "root" . "name" "vingressclassparams" "policy" "Fail"
      "path" "/validate-elbv2-k8s-aws-v1beta1-ingressclassparams"
      "group" "elbv2.k8s.aws" "version" "v1beta1" "resource" "ingressclassparams") | indent 4 | trim }}
    objectSelector: {{ include "lbc.labelSelector" (dict "matchExpressions" (list $notOurs)) }}
  - {{ include "lbc.webhook" (dict "root" . "name" "vtargetgroupbinding" "policy" "Fail"
      "path" "/validate-elbv2-k8s-aws-v1beta1-targetgroupbinding"
      "group" "elbv2.k8s.aws" "version" "v1beta1" "resource" "targetgroupbindings") | indent 4 | trim }}
  {{- if include "lbc.hasGate" (list . "GlobalAcceleratorController") }}
  - {{ include "lbc.webhook" (dict "root" . "name" "vglobalaccelerator" "policy" "Fail"
      "path" "/validate-aga-k8s-aws-v1beta1-globalaccelerator"
      "group" "aga.k8s.aws" "version" "v1beta1" "resource" "globalaccelerators") | indent 4 | trim }}
  {{- end }}
  {{- if not $ingress.disableIngressValidation }}
  - {{ include "lbc.webhook" (dict "root" . "name" "vingress" "path" "/validate-networking-v1-ingress"
      "policy" ($ingress.ingressValdationFailurePolicy | default ($guardsTenants | ternary "Fail" "Ignore"))
      "group" "networking.k8s.io" "version" "v1" "resource" "ingresses") | indent 4 | trim }}
    objectSelector: {{ include "lbc.labelSelector" $ingress.ingressValidationObjectSelector }}
    namespaceSelector: {{ include "lbc.labelSelector" $ingress.ingressValidationNamespaceSelector }}
  {{- end }}
{{- end }}
