# The keys are those of upstream's chart, except where marked "ours". A key that is not here is refused.

# Required. It goes into the tags that mark AWS resources as this cluster's, so never change it.
clusterName:
# Read from instance metadata when empty, which Fargate and nodes with a hop limit of 1 do not allow.
region:
vpcId:
vpcTags: {}

# Ours. Runs `lbc run --dry-run` beside another controller. Use a release of its own, and --skip-crds.
shadow: false

image:
  repository: lbc # none is published: build the Dockerfile and push it
  tag: # the chart's appVersion when empty
  digest: # ours; as sha256:..., it pins the image
  pullPolicy: IfNotPresent
imagePullSecrets: []

# --- Identity

nameOverride:
fullnameOverride:
additionalLabels: {}
serviceAccount:
  create: true
  name:
  annotations: {} # IRSA takes eks.amazonaws.com/role-arn here; Pod Identity needs nothing
  automountServiceAccountToken: true
  imagePullSecrets: []
rbac:
  create: true
clusterSecretsPermissions:
  allowAllSecrets: false # a Role for each Secret that OIDC or importTLSSecrets reads is enough

# --- Ingress class

ingressClass: alb
createIngressClassResource: true
ingressClassConfig:
  default: false # whether Ingresses that name no class get this one
ingressClassParams:
  create: true
  name: # the class's name when empty
  spec: {}

# --- Flags. An empty value passes no flag; templates/_args.tpl has the flag for each.

albGatewayMaxConcurrentReconciles:
auditPeriod: # ours
awsApiEndpoints:
awsApiThrottle:
awsMaxRetries:
backendSecurityGroup:
certDiscovery:
  allowedCertificateAuthorityARNs:
certManagement:
  defaultPCAARN:
controllerConfig:
  featureGates: {}
defaultLoadBalancerScheme:
defaultSSLPolicy:
defaultTags: {}
defaultTargetType:
disableIngressClassAnnotation:
disableIngressGroupNameAnnotation:
disableRestrictedSecurityGroupRules:
enableBackendSecurityGroup:
enableEndpointSlices:
enableManageBackendSecurityGroupRules:
enablePodReadinessGateInject:
enableShield:
enableWaf:
enableWafv2:
externalManagedTags: []
globalAcceleratorMaxConcurrentReconciles:
globalAcceleratorMaxExponentialBackoffDelay:
statusAnnotation: # ours; false for a GitOps tool that keeps removing lbc/status
takeover: # ours; hold or apply
keepOldRulesFor: # ours; a duration, 5m by default
importTLSSecrets: # ours; the controller must be allowed to read those Secrets
ingressMaxConcurrentReconciles:
lbStabilizationMonitorInterval:
loadBalancerClass:
logLevel:
maxTargetsPerTargetGroup:
metricsBindAddr:
nlbGatewayMaxConcurrentReconciles:
serviceMaxConcurrentReconciles:
serviceTargetENISGTags:
syncPeriod:
targetgroupbindingMaxConcurrentReconciles:
targetgroupbindingMaxExponentialBackoffDelay:
targetgroupbindingRequeueDuration:
tolerateNonExistentBackendAction:
tolerateNonExistentBackendService:
watchNamespace:
webhookBindPort:
extraArgs: [] # ours

# --- Pods

replicaCount: 2
revisionHistoryLimit: 10
updateStrategy: {}
podDisruptionBudget: {} # maxUnavailable 1, unless you set that or minAvailable; none with one replica
resources: {} # what has neither a request nor a limit gets a request: 100m of CPU, 128Mi of memory
priorityClassName: system-cluster-critical
runtimeClassName:
terminationGracePeriodSeconds: 10
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
configureDefaultAffinity: true # prefers different nodes and zones, where the two values above are empty
hostNetwork: false
dnsPolicy:
podSecurityContext:
  fsGroup: 65534
  seccompProfile: {type: RuntimeDefault}
securityContext:
  runAsNonRoot: true
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
livenessProbe:
  httpGet: {path: /healthz, port: 61779}
  initialDelaySeconds: 30
  timeoutSeconds: 10
  failureThreshold: 3
readinessProbe:
  httpGet: {path: /readyz, port: 61779}
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 3
env: {} # NAME: text, or NAME: {valueFrom: ...}
envFrom: []
envSecretName: # a Secret with AWS keys under key_id and access_key
extraVolumes: []
extraVolumeMounts: []
deploymentAnnotations: {}
podAnnotations: {}
podLabels: {}
serviceAnnotations: {}

# --- Webhooks

podMutatorWebhookConfig:
  failurePolicy: Ignore # for namespaces that ask for readiness gates; for the others it is always Ignore
webhookNamespaceSelectors: [] # match expressions: only these namespaces get readiness gates and safe termination
objectSelector: # narrows the pods that are sent
  matchExpressions: []
  matchLabels: {}
enableServiceMutatorWebhook: true # claims new LoadBalancer Services that have no class
serviceMutatorWebhookConfig:
  failurePolicy: Fail
  operations: [CREATE]
  namespaceSelectors: []
  objectSelector:
    matchExpressions: []
    matchLabels: {}
webhookConfig:
  disableIngressValidation: false
  # Upstream's spelling. When empty: Fail if a --disable-ingress-*-annotation flag is on, else Ignore.
  ingressValdationFailurePolicy:
  ingressValidationNamespaceSelector:
    matchExpressions: []
    matchLabels: {}
  ingressValidationObjectSelector:
    matchExpressions: []
    matchLabels: {}

# --- Webhook certificate. The controller makes and renews its own, unless you choose one of these two.

webhookTLS: # PEM text
  caCert:
  cert:
  key:
enableCertManager: false
certManager:
  issuerRef: {} # the chart makes a CA when empty
  duration: 8760h0m0s
  renewBefore: 720h0m0s
  revisionHistoryLimit:
  rootCert:
    duration: 43800h0m0s
cluster:
  dnsDomain: cluster.local
keepTLSSecret: false # either way, an upgrade keeps the certificate

# --- Prometheus Operator. Without it, the pods have prometheus.io/scrape annotations.

serviceMonitor:
  enabled: false
  namespace:
  additionalLabels: {}
  interval: 1m
  scrapeTimeout:
  relabelings: []
  metricRelabelings: []

# Listed so that a copy of upstream's defaults installs. Only the leader works, so switching it on is refused.
autoscaling: {}
