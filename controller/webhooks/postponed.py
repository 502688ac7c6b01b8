"""Upstream's webhooks for features that are not implemented. A pod that asks for one is refused: it would not work."""

from controller.webhooks.review import Admission, Review, Verdict
from pkg.k8s.core import NAMESPACE
from pkg.k8s.pod_wire import QUIC_CONTAINERS

_AGENT = "elbv2.k8s.aws/alb-target-control-agent"


def server_id(review: Review, admission: Admission) -> Verdict:
    pod, variable = review.object, admission.settings.quic_environment_variable_name
    named = [name.strip() for name in (pod["metadata"].get("annotations") or {}).get(QUIC_CONTAINERS, "").split(",")]
    for container in pod["spec"]["containers"]:
        if container["name"] in named and all(found["name"] != variable for found in container.get("env") or ()):
            wrong = f"annotation {QUIC_CONTAINERS}: QUIC server ids are not injected"
            return Verdict(
                f"{wrong}. Give the container {container['name']} the variable {variable}.", check="notImplemented"
            )
    return Verdict()


def target_control(review: Review, admission: Admission) -> Verdict:
    asked = (review.object["metadata"].get("labels") or {}).get(f"{_AGENT}-inject")
    namespace = admission.caches[NAMESPACE].get(review.namespace)
    by_namespace = namespace is not None and namespace.metadata.labels.get(f"{_AGENT}-injection") == "enabled"
    if asked == "true" or (by_namespace and asked != "false"):
        remedy = f"Add the container yourself, and label the pod {_AGENT}-inject=false"
        return Verdict(f"the target control sidecar is not injected. {remedy}.", check="notImplemented")
    return Verdict()


def accelerator(review: Review, admission: Admission) -> Verdict:
    return Verdict(
        warnings=["Global Accelerator is not implemented: this object has no effect, and AWS is left as it is."]
    )
