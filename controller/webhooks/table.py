"""Every webhook, declared once. The paths are upstream's, so its webhook configurations work with this controller."""

from dataclasses import dataclass

from pkg.k8s.meta import Json

_WRITES = ("CREATE", "UPDATE")
_ELBV2 = "elbv2.k8s.aws/v1beta1"


@dataclass(frozen=True)
class Webhook:
    path: str
    handler: str  # `module:function`, under controller.webhooks
    api_version: str
    resource: str
    operations: tuple[str, ...] = _WRITES
    failure_policy: str = "Fail"

    @property
    def mutating(self) -> bool:
        return self.path.startswith("/mutate")

    @property
    def configuration_kind(self) -> str:
        return "MutatingWebhookConfiguration" if self.mutating else "ValidatingWebhookConfiguration"

    @property
    def rule(self) -> Json:
        group, _, version = self.api_version.rpartition("/")
        return {
            "apiGroups": [group],
            "apiVersions": [version],
            "resources": [self.resource],
            "operations": [*self.operations],
        }

    def entry(self, url: str, ca_bundle: str) -> Json:
        """Its entry in a webhook configuration, for a controller that runs outside the cluster."""
        return {
            "name": f"{self.path.lstrip('/')}.elbv2.k8s.aws",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": self.failure_policy,
            "clientConfig": {"url": url + self.path, "caBundle": ca_bundle},
            "rules": [self.rule],
        }


WEBHOOKS = (
    Webhook("/mutate-v1-pod", "pod:mutate_pod", "v1", "pods", ("CREATE",), "Ignore"),
    Webhook("/mutate-v1-service", "service:claim_service", "v1", "services", ("CREATE",)),
    Webhook("/mutate-elbv2-k8s-aws-v1beta1-targetgroupbinding", "binding:fill_binding", _ELBV2, "targetgroupbindings"),
    Webhook(
        "/validate-elbv2-k8s-aws-v1beta1-targetgroupbinding", "binding:check_binding", _ELBV2, "targetgroupbindings"
    ),
    Webhook("/validate-elbv2-k8s-aws-v1beta1-ingressclassparams", "params:check_params", _ELBV2, "ingressclassparams"),
    Webhook(
        "/validate-networking-v1-ingress",
        "ingress:check_ingress",
        "networking.k8s.io/v1",
        "ingresses",
        _WRITES,
        "Ignore",
    ),
)

# Upstream's chart may register these, for features that are not implemented. Ours does not.
POSTPONED = (
    Webhook("/mutate-v1-pod-server-id", "postponed:server_id", "v1", "pods", ("CREATE",)),
    Webhook("/mutate-alb-target-control-namespace-v1-pod", "postponed:target_control", "v1", "pods", ("CREATE",)),
    Webhook("/mutate-alb-target-control-object-v1-pod", "postponed:target_control", "v1", "pods", ("CREATE",)),
    Webhook(
        "/validate-aga-k8s-aws-v1beta1-globalaccelerator",
        "postponed:accelerator",
        "aga.k8s.aws/v1beta1",
        "globalaccelerators",
    ),
)
