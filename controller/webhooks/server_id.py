"""Gives each container that a pod names a QUIC server id of its own."""

import base64
import itertools
import secrets
import time

from controller.webhooks.review import Admission, Review, Verdict
from pkg.k8s.slim_pod import QUIC_CONTAINERS

_EPOCH = 1_577_836_800  # the start of 2020, as in upstream's ids, so that ours come after all of those
_TIME_BITS, _SERIAL_BITS = 39, 24
# Replicas start at random places, so two share an id only if they also make one in the same millisecond.
_serials = itertools.count(secrets.randbits(_SERIAL_BITS))


def new_server_id() -> str:
    milliseconds = int((time.time() - _EPOCH) * 1000) % (1 << _TIME_BITS)
    number = milliseconds << _SERIAL_BITS | next(_serials) % (1 << _SERIAL_BITS)
    return base64.b64encode(number.to_bytes(8)).decode()


def inject_server_ids(review: Review, admission: Admission) -> Verdict:
    pod, variable = review.object, admission.settings.quic_environment_variable_name
    listed = (pod["metadata"].get("annotations") or {}).get(QUIC_CONTAINERS, "")
    named = {name.strip() for name in listed.split(",")} - {""}
    patch, unknown = [], set(named)
    for field in ("containers", "initContainers"):
        for place, container in enumerate(pod["spec"].get(field) or ()):
            variables = container.get("env") or []
            unknown.discard(container["name"])
            if container["name"] in named and all(existing["name"] != variable for existing in variables):
                value = [*variables, {"name": variable, "value": new_server_id()}]
                patch.append({"op": "add", "path": f"/spec/{field}/{place}/env", "value": value})
    wrong = f"annotation {QUIC_CONTAINERS}: the pod has no container {', '.join(sorted(unknown))}. Correct the name."
    return Verdict(patch=patch, warnings=[wrong] if unknown else [])
