"""What a migration has to say: notes on single objects, and the differences that hold for every host."""

from enum import Enum, StrEnum
from typing import NamedTuple

from pkg.k8s.meta import Ref


class Effect(StrEnum):
    BLOCKED = "blocked"  # an ALB cannot do it, and must not serve without it
    DIFFERS = "differs"
    IGNORED = "nginx ignores it"
    REMARK = "note"


class Note(NamedTuple):
    effect: Effect
    object: Ref
    field: str
    text: str
    remedy: str = ""


class Caveat(Enum):
    """A difference between nginx and any ALB. It is said once, and counts in no Ingress's verdict."""

    REDIRECTS = (
        "A redirect is a 301 or a 302 in place of a 308 or a 307, so a client may repeat a POST as a GET. "
        "The one to HTTPS keeps a trailing slash."
    )
    BODY_LIMIT = "A request's body has no limit. nginx answers 413 above proxy-body-size, which is 1 MiB by default."
    TIMEOUT = "An ALB has one idle timeout, which is the longest that any of its hosts asks for."
    ODD_PATHS_SHUT = (
        "Where only some of a host's paths are guarded, another spelling that could lead to one answers 403 to all: "
        "//admin, /%61dmin, /x/../admin."
    )
    SPELLING = "nginx decodes a path, and resolves // and .. in it, before it matches. An ALB is not relied on to."
    HEADERS = "Backends get X-Forwarded-For, -Proto and -Port, but no X-Real-IP, X-Forwarded-Host or X-Request-ID."
    HEADER_CASE = "A condition on a header or a cookie ignores case."
    NO_RULE = "A path that no rule names answers 404, where nginx may apply a guard or answer a preflight first."
    SELF_SIGNED = "A host without a certificate has no HTTPS, where nginx answers with a self-signed one."


# These come of nginx's defaults alone, whatever an Ingress says.
USUAL_CAVEATS = Caveat.BODY_LIMIT, Caveat.SPELLING, Caveat.HEADERS, Caveat.NO_RULE, Caveat.SELF_SIGNED
