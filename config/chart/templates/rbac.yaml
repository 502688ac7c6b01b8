{{- if .Values.rbac.create }}
{{- $name := include "lbc.name" . }}
{{- $prefix := include "lbc.prefix" . }}
{{- $ownCertificate := eq (include "lbc.certificateSource" .) "controller" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-role
  labels: {{- include "lbc.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [endpoints, namespaces, nodes, pods, services]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses, ingresses]
    verbs: [get, list, watch]
  - apiGroups: [elbv2.k8s.aws]
    resources: [ingressclassparams, targetgroupbindings]
    verbs: [get, list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources:
      [backendtlspolicies, gatewayclasses, gateways, listenersets, referencegrants,
       grpcroutes, httproutes, tcproutes, tlsroutes, udproutes]
    verbs: [get, list, watch]
  - apiGroups: [gateway.k8s.aws]
    resources: [listenerruleconfigurations, loadbalancerconfigurations, targetgroupconfigurations]
    verbs: [get, list, watch]
  - apiGroups: [aga.k8s.aws]
    resources: [globalaccelerators]
    verbs: [get, list, watch]
  - apiGroups: [elbv2.k8s.aws]
    resources: [albtargetcontrolconfigs]
    verbs: [get]
  # In every namespace, because a multi-cluster binding keeps the list of its targets beside itself.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get{{ if not .Values.shadow }}, create, update, delete{{ end }}]
  {{- if .Values.clusterSecretsPermissions.allowAllSecrets }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  {{- end }}
  {{- if not .Values.shadow }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [elbv2.k8s.aws]
    resources: [targetgroupbindings]
    verbs: [create, patch, delete]
  # Finalizers, annotations and statuses.
  - apiGroups: [""]
    resources: [pods/status, services, services/status]
    verbs: [patch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, ingresses/status]
    verbs: [patch]
  - apiGroups: [elbv2.k8s.aws]
    resources: [targetgroupbindings/status]
    verbs: [patch]
  - apiGroups: [aga.k8s.aws]
    resources: [globalaccelerators, globalaccelerators/status]
    verbs: [patch]
  - apiGroups: [gateway.networking.k8s.io]
    resources:
      [backendtlspolicies/status, gatewayclasses, gatewayclasses/status, gateways, gateways/status, listenersets/status,
       grpcroutes/status, httproutes/status, tcproutes/status, tlsroutes/status, udproutes/status]
    verbs: [patch]
  - apiGroups: [gateway.k8s.aws]
    resources:
      [listenerruleconfigurations, listenerruleconfigurations/status, loadbalancerconfigurations,
       loadbalancerconfigurations/status, targetgroupconfigurations, targetgroupconfigurations/status]
    verbs: [patch]
  {{- end }}
  {{- if $ownCertificate }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $prefix }}-webhook]
    verbs: [get, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-rolebinding
  labels: {{- include "lbc.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-role}
subjects:
  - {kind: ServiceAccount, name: {{ include "lbc.serviceAccount" . }}, namespace: {{ .Release.Namespace }}}
{{- if not .Values.shadow }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-leader-election-role
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lbc.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [aws-load-balancer-controller-leader]
    verbs: [get, update]
  {{- if $ownCertificate }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $prefix }}-webhook-ca]
    verbs: [get, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-leader-election-rolebinding
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lbc.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-leader-election-role}
subjects:
  - {kind: ServiceAccount, name: {{ include "lbc.serviceAccount" . }}, namespace: {{ .Release.Namespace }}}
{{- end }}
{{- end }}
