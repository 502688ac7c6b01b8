"""Safe termination: a pod goes on serving for a while after its deletion, because AWS goes on sending to it."""

import math
from collections.abc import Collection

from controller.webhooks.review import Verdict
from pkg.annotations import own
from pkg.k8s.meta import Json

BEHIND_ALB, BEHIND_NLB = 30, 120
_FIRST_MINOR = 30  # the first in which the sleep action is on by default
_DEFAULT_GRACE = 30


def safe_termination(pod: Json, protocols: Collection[str | None], kubernetes_minor: int) -> Verdict:
    seconds = BEHIND_ALB if set(protocols) <= {"HTTP", "HTTPS"} else BEHIND_NLB
    warnings, spec, key = [], pod["spec"], own.TERMINATION_SLEEP.key()
    if (text := (pod["metadata"].get("annotations") or {}).get(key)) is not None:
        try:
            seconds = math.ceil(own.TERMINATION_SLEEP.syntax.parse(text))
        except ValueError:
            warnings.append(
                f"annotation {key}: {text[:40]!r} is not valid, so {seconds}s is used. Give a duration such as 45s."
            )
    # A container with a hook of its own has been thought about. Native sidecars outlive the others anyway.
    bare = [
        n for n, container in enumerate(spec["containers"]) if not (container.get("lifecycle") or {}).get("preStop")
    ]
    if not seconds or not bare:
        return Verdict(warnings=warnings)
    if kubernetes_minor < _FIRST_MINOR:
        wrong = f"safe termination needs Kubernetes 1.{_FIRST_MINOR}, and this is 1.{kubernetes_minor}"
        return Verdict(warnings=[f"{wrong}. Give the containers a preStop hook that sleeps for {seconds} s."])
    patch = [
        {
            "op": "add",
            "path": f"/spec/containers/{n}/lifecycle",
            "value": (spec["containers"][n].get("lifecycle") or {}) | {"preStop": {"sleep": {"seconds": seconds}}},
        }
        for n in bare
    ]
    grace = spec.get("terminationGracePeriodSeconds", _DEFAULT_GRACE)
    # When we are called again for a container that another webhook has added, the period is already longer.
    if not any(
        (found.get("lifecycle") or {}).get("preStop") == {"sleep": {"seconds": seconds}} for found in spec["containers"]
    ):
        patch.append({"op": "add", "path": "/spec/terminationGracePeriodSeconds", "value": grace + seconds})
    return Verdict(patch=patch, warnings=warnings)
