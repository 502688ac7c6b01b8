"""Every flag, declared once. The commands' options and docs/reference/flags.md are made from these lists."""

from dataclasses import dataclass

from controller.commands.flag_syntax import (
    ADDRESS,
    BOOLEAN,
    COUNT,
    DURATION,
    FEATURE_GATE_PAIRS,
    LIST,
    NAME,
    NAMESPACE,
    NUMBER,
    PAIRS,
    PORT,
    RATES,
    TEXT,
    Syntax,
    matching,
    one_of,
)


@dataclass(frozen=True)
class Flag:
    name: str
    syntax: Syntax
    default: str  # as it would be written; empty for none
    help: str
    ours: bool = False  # upstream lacks it, and it can also be set by a variable
    implemented: bool = True

    @property
    def field(self) -> str:
        return self.name.replace("-", "_")

    @property
    def variable(self) -> str | None:
        return f"LBC_{self.field.upper()}" if self.ours else None


def _ignored(name: str, syntax: Syntax, why: str) -> Flag:
    return Flag(name, syntax, "", why, implemented=False)


# fmt: off
# What is built. Each is a field of Settings.
SETTINGS_FLAGS = (
    Flag("cluster-name", TEXT, "", "The cluster's name, which marks its AWS resources. `lbc run` requires it."),
    Flag("aws-vpc-id", TEXT, "", "The VPC. Without it: `--aws-vpc-tags`, then instance metadata."),
    Flag("watch-namespace", NAMESPACE, "", "Serve only this namespace."),
    Flag("feature-gates", FEATURE_GATE_PAIRS, "", "Switch features on or off: `Name=true,Name=false`."),
    Flag("ingress-class", TEXT, "alb",
         "The value of `kubernetes.io/ingress.class` to serve. If empty, Ingresses with no class are served too."),
    Flag("load-balancer-class", TEXT, "service.k8s.aws/nlb", "The `loadBalancerClass` of the Services to serve."),
    Flag("default-target-type", one_of("instance", "ip"), "instance", "For objects that name no target type."),
    Flag("default-load-balancer-scheme", one_of("internal", "internet-facing"), "internal",
         "For objects that name no scheme."),
    Flag("default-ssl-policy", TEXT, "ELBSecurityPolicy-2016-08", "For TLS listeners that name no policy."),
    Flag("default-tags", PAIRS, "", "Tags for every AWS resource."),
    Flag("external-managed-tags", LIST, "", "Tag keys that are never added, changed or removed."),
    Flag("allowed-certificate-authority-arns", LIST, "", "Discover only certificates that these CAs issued."),
    Flag("default-pca-arn", TEXT, "", "The private CA of requested certificates whose Ingress names none."),
    Flag("import-tls-secrets", BOOLEAN, "false",
         "Import the TLS Secrets of Ingresses, Gateways and ListenerSets into ACM.", ours=True),
    Flag("required-secrets-label", matching("key=value", "[^=]+=.+"), "", "Use only Secrets that have this label."),
    Flag("tolerate-non-existent-backend-service", BOOLEAN, "true",
         "A path whose Service is missing answers 503, and the rest is deployed."),
    Flag("tolerate-non-existent-backend-action", BOOLEAN, "true",
         "A path whose action is missing answers 503, and the rest is deployed."),
    Flag("disable-ingress-class-annotation", BOOLEAN, "false", "Refuse new uses of `kubernetes.io/ingress.class`."),
    Flag("disable-ingress-group-name-annotation", BOOLEAN, "false", "Refuse new uses of the `group.name` annotation."),
    Flag("enable-backend-security-group", BOOLEAN, "true",
         "Give all load balancers one shared group, which the nodes' rules admit."),
    Flag("enable-manage-backend-security-group-rules", BOOLEAN, "false",
         "Keep the nodes' rules also for load balancers whose security groups the user names."),
    Flag("backend-security-group", matching("sg-id", "sg-.*"), "", "Use this as the shared group, and create none."),
    Flag("disable-restricted-sg-rules", BOOLEAN, "false", "Open all ports in the nodes' rules, not only those in use."),
    Flag("service-target-eni-security-group-tags", PAIRS, "",
         "More tags by which to pick one of a target's security groups for the nodes' rules."),
    Flag("enable-waf", BOOLEAN, "true", "Manage WAF Classic associations."),
    Flag("enable-wafv2", BOOLEAN, "true", "Manage WAFv2 associations."),
    Flag("enable-shield", BOOLEAN, "true", "Manage Shield Advanced protections."),
    Flag("enable-endpoint-slices", BOOLEAN, "true", "Read EndpointSlices. If false, read Endpoints."),
    Flag("enable-pod-readiness-gate-inject", BOOLEAN, "true", "Add readiness gates to new pods that will be targets."),
    Flag("max-targets-per-target-group", COUNT, "0", "Register no more targets than this in a group. 0 is no limit."),
    Flag("quic-environment-variable-name", TEXT, "AWS_LBC_QUIC_SERVER_ID",
         "The variable that holds a container's QUIC server id."),
    Flag("switch-timeout", DURATION, "5m",
         "The longest wait for a new target group to be healthy before traffic moves to it.", ours=True),
    Flag("keep-old-rules-for", DURATION, "5m",
         "How long the old address serves on after a change of group, class or scheme, so that DNS can follow.",
         ours=True),
    Flag("status-annotation", BOOLEAN, "true",
         "Write `lbc/status`. Switch it off for a GitOps tool that keeps removing it.", ours=True),
    Flag("takeover", one_of("hold", "apply"), "hold",
         "What to do when a load balancer that another controller deployed would have to change.", ours=True),
)

# How the controller runs. They are read into Options.
RUN_FLAGS = (
    Flag("kubeconfig", TEXT, "", "Without it: `KUBECONFIG`, the pod's ServiceAccount, then `~/.kube/config`."),
    Flag("dry-run", BOOLEAN, "false",
         "Take no Lease, serve no webhook and write nothing. Log and export what would change.", ours=True),
    Flag("log-level", TEXT, "info", "`debug`, `info`, `warning` or `error`."),
    Flag("aws-region", TEXT, "", "Without it: the AWS SDK's settings, then instance metadata."),
    Flag("aws-vpc-tags", PAIRS, "", "Use the one VPC that has all these tags."),
    Flag("aws-api-endpoints", PAIRS, "", "Other URLs for services: `EC2=https://...,Elastic Load Balancing v2=...`."),
    Flag("aws-api-throttle", RATES, "",
         "Replace the built-in rate limits of each service named: `EC2:^Describe=10:20` is 10 a second, 20 at once."),
    Flag("aws-rate-scale", NUMBER, "1",
         "Multiply the built-in rate limits, which are AWS's published ones. 0 lifts them.", ours=True),
    Flag("aws-max-retries", COUNT, "2", "Retries within one AWS call. After them the work goes back to its queue."),
    Flag("audit-period", DURATION, "10m", "How often AWS is checked for drift. 0 is never.", ours=True),
    Flag("sync-period", DURATION, "10h", "The audit's period, if this is shorter and `--audit-period` is not given."),
    Flag("ingress-max-concurrent-reconciles", COUNT, "3", "Workers for Ingress groups."),
    Flag("service-max-concurrent-reconciles", COUNT, "3", "Workers for Services."),
    Flag("alb-gateway-max-concurrent-reconciles", COUNT, "3", "Workers for Gateways with ALBs."),
    Flag("nlb-gateway-max-concurrent-reconciles", COUNT, "3", "Workers for Gateways with NLBs."),
    Flag("targetgroupbinding-max-concurrent-reconciles", COUNT, "3", "Workers for TargetGroupBindings."),
    Flag("targetgroupbinding-max-exponential-backoff-delay", DURATION, "20s",
         "The longest delay before a failed binding is tried again."),
    Flag("globalaccelerator-max-concurrent-reconciles", COUNT, "1", "Workers for GlobalAccelerators."),
    Flag("globalaccelerator-max-exponential-backoff-delay", DURATION, "20s",
         "The longest delay before a GlobalAccelerator whose pass has failed is tried again."),
    Flag("enable-leader-election", BOOLEAN, "true", "Write only while holding the Lease."),
    Flag("leader-election-id", NAME, "aws-load-balancer-controller-leader", "The Lease's name."),
    Flag("leader-election-namespace", NAMESPACE, "",
         "Where the Lease and the controller's own state are. Without it: the pod's namespace, then `kube-system`."),
    Flag("health-probe-bind-addr", ADDRESS, ":61779", "Where `/healthz` and `/readyz` are served."),
    Flag("metrics-bind-addr", ADDRESS, ":8080", "Where `/metrics` is served."),
    Flag("webhook-bind-address", TEXT, "", "The webhooks' host address. Empty is all; 0 is no webhooks.", ours=True),
    Flag("webhook-bind-port", PORT, "9443", "The webhooks' port."),
    Flag("webhook-cert-dir", TEXT, "/tmp/k8s-webhook-server/serving-certs",
         "The folder of the webhooks' certificate and key. They are reloaded when they change."),
    Flag("webhook-cert-file", TEXT, "tls.crt", "The certificate's name in that folder."),
    Flag("webhook-key-file", TEXT, "tls.key", "The key's name in that folder."),
    Flag("webhook-cert-secret", NAME, "",
         "Use no files: keep a CA and a certificate in this Secret, beside the Lease.", ours=True),
    Flag("webhook-service", TEXT, "", "The Service that this certificate is issued for.", ours=True),
    Flag("webhook-configuration", NAME, "",
         "The name of the two webhook configurations whose bundle is set to this CA.", ours=True),
    Flag("kube-ca-pem-filepath", TEXT, "", "The webhooks accept only clients with a certificate from this CA."),
    _ignored("aws-vpc-tag-key", TEXT, "All of `--aws-vpc-tags` must match."),
    _ignored("lb-stabilization-monitor-interval", DURATION, "The controller chooses when to look again."),
    _ignored("targetgroupbinding-requeue-duration", DURATION, "The controller chooses when to look again."),
    _ignored("gateway-class-max-concurrent-reconciles", COUNT, "One worker serves all classes."),
)
# fmt: on
