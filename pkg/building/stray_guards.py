"""Guards that an object's author has evidently meant, in annotations that have no effect where they stand.

Any other misspelt annotation draws a Warning. With one of these, the backend would be served unguarded.
"""

import difflib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from pkg.annotations import alb, nginx, nlb
from pkg.annotations.declaration import Annotation, Family
from pkg.k8s.meta import Object
from pkg.model.intent import Guard, GuardType

_MOST_CHECKED = 50  # of an object's unknown keys; finding the nearest name is slow
_LIKENESS = 0.8
_ASKS_FOR_NOTHING = "", "none", "false", "off", "internet-facing", "0.0.0.0/0", "http", "tcp"
_OF_ONE_FORM = GuardType.INTERNAL, GuardType.TLS, GuardType.BACKEND_TLS
_OF_THE_IN_TREE_PROVIDER = (f"{nlb.FAMILY.prefix}extra-security-groups",)
_FAMILIES = alb.FAMILY, nlb.FAMILY
_FIELD_NAMES = {"loadbalancersourceranges": nlb.SOURCE_RANGES}  # a field of the spec, written as an annotation


def stray_guards(obj: Object, family: Family, user: Object | None = None) -> Iterator[Guard]:
    """Yields a guard for each key that is near one of ours. `user` is the object that `obj` is a backend of."""
    annotations = obj.metadata.annotations
    suspects = [key for key in annotations if not family.find(key) and _may_be_meant_for_us(key, user)]
    for key in suspects[:_MOST_CHECKED]:
        field = f"annotation {key}" + (f" of {obj.ref}" if user else "")
        if guard := _guard_in(key, field, obj, family):
            yield guard


def _guard_in(key: str, field: str, obj: Object, family: Family) -> Guard | None:
    annotations = obj.metadata.annotations
    meant = _meant(key, family)
    if meant is None:
        return nginx.guard_of(key, annotations[key], field) if key.startswith(alb.FAMILY.prefix) else None
    if meant.guard is None or asks_for_nothing(annotations[key]) or (meant.key() in annotations and meant.key() != key):
        return None
    if meant.guard is GuardType.INTERNAL and annotations[key].strip().lower() not in ("internal", "true"):
        return None
    if family.find(meant.stem) is meant:
        wrong, remedy = "there is no such annotation", f"Write {meant.prefix}{meant.name}"
        # Any sign-in, sources or web ACL that is there may not be the one that was meant. The others have one form.
        guard_type = meant.guard if meant.guard in _OF_ONE_FORM else GuardType.UNBUILT
    elif meant.guard in (GuardType.TLS, GuardType.BACKEND_TLS):
        return None  # charts often give an Ingress and a Service the same annotations, and each has its own TLS
    else:
        wrong, remedy = f"it has no effect on the kind {obj.KIND}", "Use this kind's own setting, and remove it"
        guard_type = meant.guard
    return Guard(guard_type, field, f"{wrong}, and it looks like a guard", remedy)


def asks_for_nothing(value: str) -> bool:
    return value.strip().lower() in _ASKS_FOR_NOTHING


def _may_be_meant_for_us(key: str, user: Object | None) -> bool:
    """Whether the key's prefix is one of ours, or a slip of one. Other controllers have an `auth-type` too."""
    prefix = key.rpartition("/")[0].lower()
    if key in _OF_THE_IN_TREE_PROVIDER or (user and prefix.startswith("service.")):
        return False  # a backend's Service may have a load balancer of its own
    return not prefix or _has_a_prefix_like_ours(key)


@lru_cache(maxsize=1024)
def _has_a_prefix_like_ours(key: str) -> bool:
    prefix = key.rpartition("/")[0].lower()
    if prefix.startswith(("alb.", "aws.", "service.")):
        return bool(
            difflib.get_close_matches(prefix, ["alb.ingress.kubernetes.io", "service.beta.kubernetes.io"], 1, 0.7)
        )
    return not nginx.is_nginx_key(key) and bool(
        difflib.get_close_matches(prefix, ["alb.ingress.kubernetes.io"], 1, 0.92)
    )


def _meant(key: str, family: Family) -> Annotation[Any] | None:
    """Returns the annotation whose name is nearest, first among the object's own."""
    written = _bare(key)
    if written.replace("-", "") in _FIELD_NAMES:
        return _FIELD_NAMES[written.replace("-", "")]
    for candidate in dict.fromkeys([family, *_FAMILIES]):
        by_name = {_bare(annotation.stem): annotation for annotation in candidate}
        name, _, parameter = written.partition(".")
        for text in (written, f"{name}.") if parameter else (written,):
            if nearest := difflib.get_close_matches(text, by_name, 1, _LIKENESS):
                return by_name[nearest[0]]
    return None


def _bare(key: str) -> str:
    name = key.rpartition("/")[2].lower().replace("_", "-")
    return name.removeprefix("aws-load-balancer-").removeprefix("load-balancer-")
