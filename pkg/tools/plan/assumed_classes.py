"""The classes that manifests name and do not define. Whose each is, is guessed from its name and its users."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from pkg.annotations import alb
from pkg.gateway.flavours import ALB, NLB
from pkg.ingress.classification import CONTROLLER
from pkg.k8s.gateway import GATEWAY, GATEWAY_CLASS
from pkg.k8s.ingress import INGRESS, INGRESS_CLASS
from pkg.k8s.meta import Json, Kind, Ref
from pkg.model.settings import Settings
from pkg.tools.manifests.reading import Manifest, Manifests, value_at

_USUAL_CLASS = "alb"  # which the chart and the Kustomize base create
_ANOTHER = "example.com/another"
_OUR_CONTROLLERS = CONTROLLER, ALB.controller, NLB.controller
# An Ingress that has moved to one of these often keeps our annotations.
OTHER_PRODUCTS = re.compile(
    "nginx|traefik|haproxy|istio|contour|cilium|envoy|apisix|tailscale|azure|lattice|(?<![a-z])(kong|gce|gke)(?![a-z])"
)
_IS_DEFAULT = "ingressclass.kubernetes.io/is-default-class"


def seems_ours(class_name: str, annotations: Iterable[str]) -> bool:
    """Guesses whether an Ingress of a class that no file defines is this controller's."""
    is_annotated = any(key.startswith(alb.FAMILY.prefix) for key in annotations)
    if OTHER_PRODUCTS.search(class_name):
        return is_annotated and _USUAL_CLASS in class_name
    return is_annotated or _USUAL_CLASS in class_name


def assumed(kind: Kind[Any], name: str, spec: Json, namespace: str = "") -> Manifest:
    """Returns the manifest of an object that is in no file."""
    body = {"kind": kind.name, "metadata": {"name": name, "namespace": namespace}, "spec": spec}
    return Manifest(kind, body, "", body)


class AssumedClasses:
    """Both sides of a change, with every class that they name. `old` is empty for a first deployment."""

    def __init__(self, old: Manifests, new: Manifests, settings: Settings) -> None:
        self.old = replace(old, objects=dict(old.objects))
        self.new = replace(new, objects=dict(new.objects))
        self.assumptions: list[str] = []
        if settings.ingress_class:  # otherwise every Ingress with no class is ours anyway
            self._give_default_class()
        self._guess(self.old)
        for manifest in (*self.old.of(INGRESS_CLASS), *self.old.of(GATEWAY_CLASS)):
            self.new.objects.setdefault(manifest.ref, manifest)  # a class that leaves the files may be kept elsewhere
        self._disown_new_names()
        self._guess(self.new)

    def _give_default_class(self) -> None:
        """An Ingress that names no class and has our annotations, on either side, counts on a default that is ours."""
        sides = self.old, self.new
        classes = [manifest for side in sides for manifest in side.of(INGRESS_CLASS)]
        if any(manifest.ref.key == _USUAL_CLASS and not _is_ours(manifest) for manifest in classes):
            return
        classless = [[ingress for ingress in side.of(INGRESS) if _names_no_class(ingress)] for side in sides]
        meant = {ingress.ref for side in classless for ingress in side if seems_ours("", _annotations(ingress))}
        for side, ingresses in zip(sides, classless, strict=True):
            if any(_annotations(manifest).get(_IS_DEFAULT) == "true" for manifest in side.of(INGRESS_CLASS)):
                return  # the files tell, and a change that takes the default away must show
            for ingress in ingresses:
                if ingress.ref in meant:
                    spec = ingress.body["spec"] | {"ingressClassName": _USUAL_CLASS}
                    side.objects[ingress.ref] = replace(ingress, body=ingress.body | {"spec": spec})
                    self.assumptions.append(f"{ingress.ref} names no class. The default is taken to be {_USUAL_CLASS}.")

    def _disown_new_names(self) -> None:
        """To take any class that one of our objects changes to for ours too would pass a typo, or a move away."""
        for user in (*self.new.of(INGRESS), *self.new.of(GATEWAY)):
            named, earlier = _class_named(user), self.old.objects.get(user.ref)
            left = _class_named(earlier) if earlier else None
            if not named or not left or named in self.new.objects or named == Ref(INGRESS_CLASS.name, _USUAL_CLASS):
                continue
            if _is_ours(self.old.objects[left]):
                self.assumptions.append(f"The {named}, which {user.ref} changes to, is another controller's.")
                _define(self.new, named, _ANOTHER)

    def _guess(self, side: Manifests) -> None:
        """A class is ours if any of its users suggests that."""
        controllers: dict[Ref, str | None] = {}
        for user in (*side.of(INGRESS), *side.of(GATEWAY)):
            if (named := _class_named(user)) and named not in side.objects:
                controllers[named] = controllers.get(named) or _our_controller(named.key, user)
        for named, controller in controllers.items():
            _define(side, named, controller or _ANOTHER)
            if controller == CONTROLLER:
                self.assumptions.append(f"The {named} is this controller's, and has no parameters.")
            elif controller:
                self.assumptions.append(f"The {named} has the controller {controller}, and no parameters.")


def _annotations(manifest: Manifest) -> dict[str, str]:
    return value_at(manifest.body, "metadata", "annotations") or {}


def _names_no_class(ingress: Manifest) -> bool:
    """One that was read from a cluster has no file, and there nothing need be guessed."""
    return bool(ingress.file) and not _class_named(ingress) and alb.CLASS_KEY not in _annotations(ingress)


def _class_named(user: Manifest) -> Ref | None:
    kind, field = (INGRESS_CLASS, "ingressClassName") if user.kind is INGRESS else (GATEWAY_CLASS, "gatewayClassName")
    name = value_at(user.body, "spec", field)
    return Ref(kind.name, name) if name else None


def _is_ours(definition: Manifest) -> bool:
    spec = definition.body.get("spec", {})
    return spec.get("controller", spec.get("controllerName")) in _OUR_CONTROLLERS


def _our_controller(name: str, user: Manifest) -> str | None:
    if user.kind is INGRESS:
        return CONTROLLER if seems_ours(name, _annotations(user)) else None
    if OTHER_PRODUCTS.search(name) or not any(hint in name for hint in ("alb", "nlb", "aws")):
        return None
    protocols = (listener["protocol"] for listener in user.body["spec"]["listeners"])
    return (ALB if any(protocol in ALB.protocols for protocol in protocols) else NLB).controller


def _define(side: Manifests, named: Ref, controller: str) -> None:
    if named.kind == INGRESS_CLASS.name:
        side.objects[named] = assumed(INGRESS_CLASS, named.key, {"controller": controller})
    else:
        side.objects[named] = assumed(GATEWAY_CLASS, named.key, {"controllerName": controller})
