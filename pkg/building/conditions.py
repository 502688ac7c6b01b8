"""One condition of a status, as the Gateway API's objects and GlobalAccelerators have them."""

from pkg.k8s.meta import Json, Object

_STATUSES = {True: "True", False: "False", None: "Unknown"}


def condition(obj: Object, kind: str, status: bool | None, reason: str = "", message: object = "") -> Json:
    """Returns a condition without its time. The reason is the condition's type unless one is given."""
    return {
        "type": kind,
        "status": _STATUSES[status],
        "reason": reason or kind,
        "message": str(message),
        "observedGeneration": obj.metadata.generation,
    }
