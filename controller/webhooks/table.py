"""Every webhook, declared once. The paths are upstream's, so its webhook configurations work with this controller."""

import importlib
from dataclasses import dataclass
from typing import Any

from pkg.k8s.meta import Json

_WRITES = ("CREATE", "UPDATE")
_ELBV2 = "elbv2.k8s.aws/v1beta1"
_POD_PATH = "/mutate-v1-pod"
# The pod webhook needs no label, so it is kept away from what the cluster needs in order to start, as in the chart.
_FOR_EVERY_POD: Json = {
    "reinvocationPolicy": "IfNeeded",
    "namespaceSelector": {
        "matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system"]}]
    },
    "objectSelector": {
        "matchExpressions": [
            {"key": "app.kubernetes.io/name", "operator": "NotIn", "values": ["aws-load-balancer-controller"]}
        ]
    },
}


@dataclass(frozen=True)
class Webhook:
    path: str
    handler: str  # `module:function`, under controller.webhooks
    api_version: str
    resource: str
    operations: tuple[str, ...] = _WRITES
    failure_policy: str = "Fail"
    optional: bool = False  # it is for a feature that few use, so its code is loaded by its first review
    shortcut: str = ""  # a function of the handler's module that tells at once if there is nothing to do

    def load(self, name: str = "") -> Any:
        """Returns the handler, or the function of its module that has this name."""
        module, _, handler = self.handler.partition(":")
        return getattr(importlib.import_module(f"controller.webhooks.{module}"), name or handler)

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
        } | (_FOR_EVERY_POD if self.path == _POD_PATH else {})


WEBHOOKS = (
    Webhook("/mutate-v1-pod-server-id", "server_id:inject_server_ids", "v1", "pods", ("CREATE",), optional=True),
    *(
        Webhook(path, "target_control:inject_agent", "v1", "pods", ("CREATE",), optional=True)
        for path in ("/mutate-alb-target-control-namespace-v1-pod", "/mutate-alb-target-control-object-v1-pod")
    ),
    Webhook(
        "/validate-aga-k8s-aws-v1beta1-globalaccelerator",
        "accelerator:check_accelerator",
        "aga.k8s.aws/v1beta1",
        "globalaccelerators",
        optional=True,
    ),
    Webhook(_POD_PATH, "pod:mutate_pod", "v1", "pods", ("CREATE",), "Ignore", shortcut="has_no_balancer"),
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
