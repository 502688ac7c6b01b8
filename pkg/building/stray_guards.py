"""Guards that an object's author has evidently meant, in annotations that have no effect where they stand.

Any other misspelt annotation draws a Warning. With one of these, the backend would be served unguarded.
"""

import difflib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pkg.annotations import alb, nginx, nlb
from pkg.annotations.declaration import Annotation, Family
from pkg.k8s.meta import Object
from pkg.model.intent import Guard, GuardType

_MOST_CHECKED = 50  # of an object's unknown keys; finding the nearest name is slow
_LIKENESS = 0.8
_ASKS_FOR_NOTHING = "", "none", "false", "off", "internet-facing", "0.0.0.0/0", "http", "tcp"
_FAMILIES = alb.FAMILY, nlb.FAMILY
_FIELD_NAMES = {"loadbalancersourceranges": nlb.SOURCE_RANGES}  # a field of the spec, written as an annotation


def stray_guards(obj: Object, family: Family, user: Object | None = None) -> Iterator[Guard]:
    """Yields a guard for each key that is near one of ours. `user` is the object that `obj` is a backend of."""
    annotations = obj.metadata.annotations
    suspects = [key for key in annotations if _may_be_meant_for_us(key) and not _is_declared(key, family, user)]
    for key in suspects[:_MOST_CHECKED]:
        meant = _meant(key, family)
        if meant is None or meant.guard is None or asks_for_nothing(annotations[key]):
            continue
        if meant.key() in annotations and meant.key() != key:
            continue
        field = f"annotation {key}" + (f" of {obj.ref}" if user else "")
        is_ours = family.find(meant.stem) is meant
        wrong = "there is no such annotation" if is_ours else f"it has no effect on the kind {obj.KIND}"
        remedy = f"Write {meant.prefix}{meant.name}" if is_ours else "Use this kind's own setting, and remove it"
        guard = Guard(GuardType.UNBUILT, field, f"{wrong}, and it looks like a guard", remedy)
        # For these, what is built can be checked: the scheme may be internal anyway.
        yield replace(guard, type=meant.guard) if meant.guard is GuardType.INTERNAL or not is_ours else guard


def asks_for_nothing(value: str) -> bool:
    return value.strip().lower() in _ASKS_FOR_NOTHING


def _may_be_meant_for_us(key: str) -> bool:
    """Whether the key's prefix is one of ours, or a slip of one. Other controllers have an `auth-type` too."""
    prefix = key.rpartition("/")[0].lower()
    if not prefix:
        return True
    if prefix.startswith(("alb.", "aws.", "service.")):
        return bool(
            difflib.get_close_matches(prefix, ["alb.ingress.kubernetes.io", "service.beta.kubernetes.io"], 1, 0.7)
        )
    return not nginx.is_nginx_key(key) and bool(
        difflib.get_close_matches(prefix, ["alb.ingress.kubernetes.io"], 1, 0.92)
    )


def _is_declared(key: str, family: Family, user: Object | None) -> bool:
    """A backend's Service may have an NLB of its own, and so the other family's keys too."""
    return any(known.find(key) for known in (_FAMILIES if user else [family]))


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
