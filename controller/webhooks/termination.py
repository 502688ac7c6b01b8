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
    """Adds a preStop sleep to each container that has no hook, and lengthens the grace period by as much."""
    seconds = BEHIND_ALB if set(protocols) <= {"HTTP", "HTTPS"} else BEHIND_NLB
    warnings = []
    spec = pod["spec"]
    key = own.TERMINATION_SLEEP.key()
    if (text := (pod["metadata"].get("annotations") or {}).get(key)) is not None:
        try:
            seconds = math.ceil(own.TERMINATION_SLEEP.syntax.parse(text))
        except ValueError:
            warnings.append(
                f"annotation {key}: {text[:40]!r} is not valid, so {seconds}s is used. Give a duration such as 45s."
            )
    # A container with a hook of its own has been thought about. Native sidecars outlive the others anyway.
    without_hook = [
        index
        for index, container in enumerate(spec["containers"])
        if not (container.get("lifecycle") or {}).get("preStop")
    ]
    if not seconds or not without_hook:
        return Verdict(warnings=warnings)
    if kubernetes_minor < _FIRST_MINOR:
        wrong = f"safe termination needs Kubernetes 1.{_FIRST_MINOR}, and this is 1.{kubernetes_minor}"
        return Verdict(warnings=[f"{wrong}. Give the containers a preStop hook that sleeps for {seconds} s."])
    patch = [
        {
            "op": "add",
            "path": f"/spec/containers/{index}/lifecycle",
            "value": (spec["containers"][index].get("lifecycle") or {}) | {"preStop": {"sleep": {"seconds": seconds}}},
        }
        for index in without_hook
    ]
    grace = spec.get("terminationGracePeriodSeconds", _DEFAULT_GRACE)
    # When we are called again for a container that another webhook has added, the period is already longer.
    if not any(
        (container.get("lifecycle") or {}).get("preStop") == {"sleep": {"seconds": seconds}}
        for container in spec["containers"]
    ):
        patch.append({"op": "add", "path": "/spec/terminationGracePeriodSeconds", "value": grace + seconds})
    return Verdict(patch=patch, warnings=warnings)
