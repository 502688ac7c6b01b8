"""The annotation `lbc/status`. docs/reference/status.md describes it."""

import contextlib
import json

from msgspec.structs import replace

from pkg.k8s.meta import RESYNC_ANNOTATION, STATUS_ANNOTATION, Json, Object

STATUS_VERSION = 1
_READ_PREFIXES = ("alb.ingress.kubernetes.io/", "service.beta.kubernetes.io/", "kubernetes.io/ingress.class", "lbc/")
_MODULUS = 1_000_000_000_039
_LONGEST_MESSAGE = 1000
_LONGEST_RESYNC = 100
MOVING_UNTIL = "movingUntil"
FIRST_MESSAGE = "waiting for its first deployment"


def is_read(key: str) -> bool:
    """Whether we read annotations such as this one."""
    return key.startswith(_READ_PREFIXES)


def annotations_checksum(obj: Object) -> int:
    """Returns a checksum of the annotations that we read. It is simple enough for Argo CD's Lua to compute."""
    read = sorted((key, value) for key, value in obj.metadata.annotations.items() if is_read(key))
    text = "".join(f"{key}={value}\n" for key, value in read if key != STATUS_ANNOTATION)
    return int.from_bytes(text.encode()) % _MODULUS


def has_finalizer(obj: Object) -> bool:
    return any(".k8s.aws/" in finalizer for finalizer in obj.metadata.finalizers)


def status_text(obj: Object, reason: str, message: str = "", more: Json | None = None) -> str:
    status: Json = {
        "version": STATUS_VERSION,
        "generation": obj.metadata.generation,
        "annotations": annotations_checksum(obj),
        "applied": reason == "Applied",
        "reason": reason,
    }
    if (resync := _resync(obj)) is not None:
        status["resync"] = resync[:_LONGEST_RESYNC]
    status |= more or {}
    if message:
        status["message"] = message[:_LONGEST_MESSAGE]
    return json.dumps(status, separators=(",", ":"))


def first_status(obj: Object) -> dict[str, str]:
    return {STATUS_ANNOTATION: status_text(obj, "Switching", FIRST_MESSAGE)}


def _stored(obj: Object) -> str:
    return obj.metadata.annotations.get(STATUS_ANNOTATION, "")


def has_reason(obj: Object, *reasons: str) -> bool:
    return any(f'"reason":"{reason}"' in _stored(obj) for reason in reasons)


def is_our_record(obj: Object) -> bool:
    """Whether it says that we have deployed the object's stack, or were free to."""
    return bool(_stored(obj)) and '"inherited":true' not in _stored(obj)


def is_status_current(obj: Object) -> bool:
    """Whether an earlier leader, or upstream, seems to have dealt with the object as it is."""
    if obj.deleting:
        return False
    if not _stored(obj):  # upstream writes no status, so its finalizer is the only sign
        return has_finalizer(obj)
    # The text before "applied" has the version, the generation and the checksum of the annotations.
    expected_start, _, _ = status_text(obj, "").partition('"applied"')
    return _stored(obj).startswith(expected_start)


def is_applied(obj: Object) -> bool:
    """Whether it says that AWS has all that the object asks for as it is now."""
    return has_reason(obj, "Applied") and is_status_current(obj)


def is_moving(obj: Object) -> bool:
    """Whether it says that the object is served as it is now, and that only its old rules are yet to go."""
    return f'"{MOVING_UNTIL}":' in _stored(obj) and is_status_current(obj)


def was_interrupted(obj: Object) -> bool:
    """Whether an earlier leader may have been writing to AWS for it just now."""
    return bool(_stored(obj)) and (not is_status_current(obj) or has_reason(obj, "Switching", "Failed"))


def _resync(obj: Object) -> str | None:
    return obj.metadata.annotations.get(RESYNC_ANNOTATION)


def _as_last_resynced(obj: Object) -> Object:
    """Returns the object with the value of `lbc/resync` that its status was written for."""
    annotations = {key: value for key, value in obj.metadata.annotations.items() if key != RESYNC_ANNOTATION}
    with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError):
        annotations[RESYNC_ANNOTATION] = str(json.loads(_stored(obj))["resync"])
    return replace(obj, metadata=replace(obj.metadata, annotations=annotations))


def asks_for_resync(old: Object | None, new: Object | None) -> bool:
    """Whether `lbc/resync` has got a new value."""
    return old is not None and new is not None and _resync(new) not in (None, _resync(old))


def awaits_resync(obj: Object) -> bool:
    """Whether it has a value of `lbc/resync` that its status does not show."""
    return _resync(obj) is not None and asks_for_resync(_as_last_resynced(obj), obj)


def was_edited(obj: Object) -> bool:
    """Whether its status shows that an edit has not been seen through. To ask for a resync is no edit."""
    return was_interrupted(_as_last_resynced(obj))
