"""Short ways to write the inputs of `plan` and `conclude`. Each letter of a string is a target."""

from pkg.aws.errors import AwsError
from pkg.backend.observed import Wanted
from pkg.backend.resolver import Backend, Resolution
from pkg.k8s.bindings import Binding, BindingSpec, ServiceRef
from pkg.k8s.core import Service, ServiceSpec
from pkg.k8s.meta import Meta
from pkg.k8s.pods import Pod
from pkg.model.stack import Target
from pkg.model.targets import Placement

SERVICE = Service(Meta("web", "shop"), ServiceSpec(selector={"app": "web"}))


def target(letter):
    return Target(letter, 80)


def targets(letters):
    return {target(letter) for letter in letters}


def placed(letters):
    return dict.fromkeys(targets(letters), Placement())


def letters(some_targets):
    return "".join(sorted(each.id for each in some_targets))


def error(code, message="no"):
    return AwsError("elbv2", "RegisterTargets", code, message)


def binding(name="web", *, shared=False, **metadata):
    spec = BindingSpec(ServiceRef("web", 80), "arn:web", multi_cluster_target_group=shared)
    return Binding(Meta(name, "shop", **metadata), spec)


def pod(letter, *, app="web", **fields):
    return Pod(Meta(letter, "shop", labels={"app": app}), **{"containers_ready": True, "gates": ("web",)} | fields)


def wanting(pods, *, undecided="", terminating="", potentially_ready=False, by=None, **fields):
    """`pods` is letters, or pods whose names are letters."""
    pods = [pod(each) if isinstance(each, str) else each for each in pods]
    backends = {target(each.name): Backend(None, each) for each in pods}
    resolution = Resolution(SERVICE, backends, potentially_ready, targets(undecided), targets(terminating))
    return Wanted(by or binding(), resolution, **fields)
