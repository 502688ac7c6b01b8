"""Finds each ingress-nginx in the input: its class, its flags, its ConfigMap, its Service and its Ingresses."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pkg.annotations import alb
from pkg.k8s.core import CONFIG_MAP, SERVICE, Service
from pkg.k8s.ingress import INGRESS, INGRESS_CLASS, Ingress, IngressClass
from pkg.k8s.meta import Json, Ref
from pkg.model.problems import Problem
from pkg.tools.manifests.reading import Manifests, Other, letters_of, value_at
from pkg.tools.nginx.annotations import PREFIX
from pkg.tools.nginx.config_map import GUARD_KEYS, Config, guard_meant_by, read_config
from pkg.tools.nginx.entrance import Entrance, entrance_of
from pkg.tools.nginx.workloads import Workload, decoded, workloads_in
from pkg.tools.plan.assumed_classes import OTHER_PRODUCTS, seems_ours

_USUAL_CLASS, _USUAL_CONTROLLER = "nginx", "k8s.io/ingress-nginx"
_INSTANCE = "app.kubernetes.io/instance"
_ITS_NAME = re.compile(r"ingress-nginx|nginx-ingress|^nginx-configuration$")
_NOT_ITS_SETTINGS = re.compile(r"tcp|udp|leader|headers|root-ca|template|dashboard")
_CONFIG_MAP_FIELDS = "apiVersion", "kind", "metadata", "data", "binaryData", "immutable"
_LOST_FLAGS = {
    "default-backend-service": "an ALB answers 404 itself where no rule matches",
    "tcp-services-configmap": "an ALB takes no TCP ports",
    "udp-services-configmap": "an ALB takes no UDP ports",
}


class Controller(NamedTuple):
    workload: Workload
    flags: dict[str, str]

    def flag(self, name: str) -> str:
        return self.flags.get(name, "").replace("$(POD_NAMESPACE)", self.workload.namespace)

    @property
    def config_map(self) -> str:
        return self.flag("configmap")


@dataclass(eq=False)
class Installation:
    class_name: str
    flags: dict[str, str]
    config: Config
    entrance: Entrance
    problems: list[Problem]
    ingresses: list[Ingress] = field(default_factory=list)

    @property
    def prefix(self) -> str:
        return f"{self.flags['annotations-prefix']}/" if self.flags.get("annotations-prefix") else PREFIX


def controllers_in(manifests: Manifests) -> Iterator[Controller]:
    for workload in workloads_in(manifests):
        for container in workload.containers:
            words = [*container.command, *container.args]
            if "/nginx-ingress-controller" in words or "ingress-nginx/controller" in container.image:
                flags = re.findall(r"(?:^| )--([-\w]+)(?:[= ](?!--)(\S*))?", " ".join(words))
                yield Controller(workload, dict(flags))


def installations_in(manifests: Manifests) -> list[Installation]:
    """Returns those that have an Ingress."""
    classes = {ingress_class.name: ingress_class for ingress_class in decoded(manifests, INGRESS_CLASS)}
    controllers = list(controllers_in(manifests))
    installations: dict[int | str, Installation] = {}
    for ingress in decoded(manifests, INGRESS):
        name = _class_of(ingress, classes, controllers)
        controller = _controller_of(name, classes.get(name), controllers)
        if not name or (controller and controller.flag("watch-namespace") not in ("", ingress.namespace)):
            continue
        key = controllers.index(controller) if controller else name  # one nginx may serve several classes
        if key not in installations:
            installations[key] = _installation(name, classes.get(name), controllers, manifests)
        installations[key].ingresses.append(ingress)
    return sorted(installations.values(), key=lambda installation: installation.class_name)


def _class_of(ingress: Ingress, classes: dict[str, IngressClass], controllers: list[Controller]) -> str:
    """Returns the name of its class, if that is an ingress-nginx's. Without the IngressClass, it goes by looks."""
    annotations = ingress.metadata.annotations
    name = ingress.spec.ingress_class_name or annotations.get(alb.CLASS_KEY)
    for controller in () if name else controllers:
        if controller.flags.get("watch-ingress-without-class", "false") != "false":
            return controller.flags.get("ingress-class", _USUAL_CLASS)
    if not name and controllers and ingress.metadata.uid:
        return ""  # the API server would have given it the default class, so nobody serves it
    name = name or next((name for name, ingress_class in classes.items() if ingress_class.is_default), "")
    if name and _controller_of(name, classes.get(name), controllers):
        return name
    if name in classes:
        return name if re.search(r"^k8s\.io/.*nginx|ingress-nginx", classes[name].spec.controller) else ""
    if not name:
        return _USUAL_CLASS if has_nginx_keys(ingress) or not seems_ours("", annotations) else ""
    looks_like_it = "nginx" in name or (has_nginx_keys(ingress) and not OTHER_PRODUCTS.search(name))
    return name if looks_like_it and not seems_ours(name, annotations) else ""


def has_nginx_keys(ingress: Ingress) -> bool:
    return any(key.startswith(PREFIX) for key in ingress.metadata.annotations)


def _controller_of(name: str, ingress_class: IngressClass | None, controllers: list[Controller]) -> Controller | None:
    def serves(flags: dict[str, str]) -> bool:
        if ingress_class:
            return flags.get("controller-class", _USUAL_CONTROLLER) == ingress_class.spec.controller
        return flags.get("ingress-class", _USUAL_CLASS) == name

    serving = [controller for controller in controllers if serves(controller.flags)]
    return min(serving, key=lambda controller: controller.flags.get("ingress-class") != name, default=None)


def _installation(
    name: str, ingress_class: IngressClass | None, controllers: list[Controller], manifests: Manifests
) -> Installation:
    balancers = [service for service in decoded(manifests, SERVICE) if service.spec.type == "LoadBalancer"]
    maps = {ref: other.body for ref, other in manifests.others.items() if _is_config_map(ref.kind)}
    instance = ingress_class.metadata.labels.get(_INSTANCE) if ingress_class else None
    controller = _controller_of(name, ingress_class, controllers)
    if controller:
        pods = controller.workload
        services = [its for its in balancers if its.namespace == pods.namespace and its.selects(pods.labels)]
    else:
        services = _services_by_looks(name, instance, balancers)
    claimed = {Ref(CONFIG_MAP.name, its.config_map) for its in controllers}
    refs = [ref for ref in maps if controller and ref.key == controller.config_map]
    refs = refs or _maps_by_looks(instance, {ref: body for ref, body in maps.items() if ref not in claimed})
    flags = controller.flags if controller else {}
    entrance = entrance_of(services)
    problems = list(entrance.problems)
    where = Ref(INGRESS_CLASS.name, name)
    for flag in sorted(_LOST_FLAGS.keys() & flags.keys()):
        problems.append(
            Problem(where, f"nginx's --{flag}", _LOST_FLAGS[flag], "Serve that another way", blocking=False)
        )
    if len(refs) > 1:
        wrong = f"its settings may be in {' or '.join(map(str, refs))}"
        problems.append(Problem(where, "spec", wrong, "Add nginx's Deployment to the input, or leave out all but one"))
    elif not refs:
        wrong = "nginx's ConfigMap is not in the input, so an allow-list or a sign-in that is set there is not seen"
        problems.append(Problem(where, "spec", wrong, "Add it if it has any setting", blocking=False))
    else:
        problems += _slips(refs[0], manifests.others[refs[0]])
    data = maps[refs[0]].get("data") if refs else None
    texts = {str(key): _text(value) for key, value in data.items()} if isinstance(data, dict) else {}
    config = read_config(refs[0] if refs else Ref("", ""), texts)
    return Installation(name, flags, config, entrance, problems)


def _is_config_map(kind: str) -> bool:
    """A misspelt one counts, so that it is refused and its guards are not passed over."""
    return letters_of(kind) in ("configmap", "configmaps")


def _slips(ref: Ref, given: Other) -> Iterator[Problem]:
    """Yields the slips by which a setting would go unseen. Nothing else validates a ConfigMap."""
    config_map = given.body
    if given.rival_file is not None:
        wrong = f"it is given twice, with different content, in {given.rival_file} and {given.file}"
        yield Problem(ref, "metadata.name", wrong, "Leave one out")
    if ref.kind != CONFIG_MAP.name:
        yield Problem(ref, "kind", f"there is no kind {ref.kind!r}", f"Write {CONFIG_MAP.name}")
    if repeated := getattr(config_map, "repeated", None):
        yield Problem(ref, "", f"the key {repeated[0]} is given twice", "Remove one")
    for key in config_map:
        if key not in _CONFIG_MAP_FIELDS:
            yield Problem(ref, str(key), "a ConfigMap has no such field", "Put its settings under `data`")
    metadata, data = config_map.get("metadata"), config_map.get("data") or {}
    for key in metadata if isinstance(metadata, dict) else ():
        if key == "data" or guard_meant_by(str(key)):
            yield Problem(ref, f"metadata.{key}", "there is no such field", "Put its settings under `data`")
    if not isinstance(data, dict) or any(isinstance(value, dict) for value in data.values()):
        yield Problem(ref, "data", "it must map each setting's name to a text", "Write `name: value` for each")


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "" if value is None else str(value)


def _services_by_looks(class_name: str, instance: str | None, balancers: list[Service]) -> list[Service]:
    """A wrong guess could publish an internal class, so there is none where two installations could be meant."""
    services = [
        service
        for service in balancers
        if _ITS_NAME.search(f"{service.name} {service.metadata.labels.get('app.kubernetes.io/name')}")
    ]
    if instance:
        return [service for service in services if service.metadata.labels.get(_INSTANCE) == instance]
    pods = {(service.namespace, *sorted(service.spec.selector.items())) for service in services}
    return services if class_name == _USUAL_CLASS and len(pods) == 1 else []


def _maps_by_looks(instance: str | None, maps: dict[Ref, Json]) -> list[Ref]:
    def is_its(ref: Ref) -> bool:
        data, label = maps[ref].get("data"), value_at(maps[ref], "metadata", "labels", "app.kubernetes.io/name")
        if isinstance(data, dict) and any(key in GUARD_KEYS for key in data):
            return True
        return any(_ITS_NAME.search(str(text)) for text in (ref.name, label)) and not _NOT_ITS_SETTINGS.search(ref.name)

    refs = list(filter(is_its, maps))
    return [
        ref for ref in refs if instance and value_at(maps[ref], "metadata", "labels", _INSTANCE) == instance
    ] or refs
