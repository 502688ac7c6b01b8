"""Adds the target control sidecar to a pod. Its configuration is read for each pod, so an edit counts at once."""

from controller.webhooks.review import Admission, Review, Verdict, warnings_from
from pkg.annotations import agent
from pkg.annotations.declaration import Reader
from pkg.annotations.syntax import whole_number
from pkg.k8s.api import ApiError
from pkg.k8s.core import NAMESPACE
from pkg.k8s.meta import Json, Meta
from pkg.k8s.names import ObjectName
from pkg.k8s.pods import Pod
from pkg.k8s.target_control import AGENT_CONFIGURATION, AgentSpec
from pkg.model.problems import Problems, Undetermined
from pkg.runtime.view import require_readable

_CONTAINER = "alb-target-control-agent"
_CONFIGURATION = "aws-load-balancer-controller-alb-target-control-agent-config"
_DEFAULT_NAMESPACE = "kube-system"


def inject_agent(review: Review, admission: Admission) -> Verdict:
    metadata, spec = review.object["metadata"], review.object["spec"]
    containers = (*spec["containers"], *(spec.get("initContainers") or ()))
    if not _is_asked_for(review, admission) or any(container["name"] == _CONTAINER for container in containers):
        return Verdict()
    if not admission.settings.enabled("ALBTargetControlAgent"):
        remedy = f"Switch it on, or add the container yourself and label the pod {agent.POD_LABEL}=false"
        return Verdict(f"the feature gate ALBTargetControlAgent is off. {remedy}.", check="checkFeatureGate")
    try:
        configuration = _configuration(review.namespace, admission)
    except (ApiError, Undetermined) as error:
        return Verdict(f"the sidecar's configuration cannot be read: {error}", check="readConfiguration")
    if configuration is None:
        places = f"{review.namespace} or {_DEFAULT_NAMESPACE}"
        return Verdict(
            warnings=[f"No sidecar is added: create the ALBTargetControlConfig {_CONFIGURATION} in {places}."]
        )
    annotations, problems = metadata.get("annotations") or {}, Problems()
    pod = Pod(Meta(metadata.get("name", ""), review.namespace, annotations=dict(annotations)))
    agent.FAMILY.check_keys(pod, problems)
    container = _container(configuration, Reader(pod, problems))
    if problems.blocking:
        return Verdict(" ".join(problem.detail for problem in problems if problem.blocking), check="checkAnnotations")
    patch = [
        {"op": "add", "path": "/spec/containers/-", "value": container},
        {"op": "add", "path": "/metadata/annotations", "value": annotations | {agent.INJECTED.key(): "true"}},
    ]
    return Verdict(patch=patch, warnings=warnings_from(list(problems)))


def _is_asked_for(review: Review, admission: Admission) -> bool:
    """Returns whether the pod's label, or else its namespace's, asks for the sidecar.

    The namespace is read afresh: the webhook's selectors have seen it, and it may be newer than our cache.
    """
    asked = (review.object["metadata"].get("labels") or {}).get(agent.POD_LABEL)
    if asked in ("true", "false"):
        return bool(asked == "true")
    namespace = admission.api.get(NAMESPACE, ObjectName("", review.namespace))
    return namespace is not None and namespace.metadata.labels.get(agent.NAMESPACE_LABEL) == "enabled"


def _configuration(namespace: str, admission: Admission) -> AgentSpec | None:
    for place in dict.fromkeys((namespace, _DEFAULT_NAMESPACE)):
        if configuration := admission.api.get(AGENT_CONFIGURATION, ObjectName(place, _CONFIGURATION)):
            require_readable(configuration)
            return configuration.spec
    return None


def _container(configuration: AgentSpec, reader: Reader) -> Json:
    settings = {}
    for annotation in agent.SETTINGS:
        name = annotation.name.replace("-", "_")
        settings[name] = str(reader.get_or(annotation, getattr(configuration, name)))
    resources = dict(configuration.resources)
    for (bound, resource), annotation in agent.RESOURCES.items():
        if quantity := reader.lenient().get(annotation):
            resources[bound] = resources.get(bound, {}) | {resource: quantity}
    image = settings.pop("image")
    variables = [
        {"name": name.upper() if name == "rust_log" else f"TARGET_CONTROL_{name.upper()}", "value": value}
        for name, value in settings.items()
        if value
    ]
    ports = [
        {"name": name, "containerPort": whole_number(settings[f"{name}_address"].rpartition(":")[2]), "protocol": "TCP"}
        for name in ("data", "control")
    ]
    return {"name": _CONTAINER, "image": image, "env": variables, "ports": ports, "resources": resources}
