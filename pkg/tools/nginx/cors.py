"""What `enable-cors` does: it answers preflights, and adds headers to responses."""

from dataclasses import dataclass

from pkg.model.routing import HEADER, METHOD, Condition, text_response
from pkg.tools.nginx.conditions import is_buildable
from pkg.tools.nginx.notes import Effect
from pkg.tools.nginx.snippets import Exit
from pkg.tools.nginx.values import Values, items_of

_METHODS = "GET, PUT, POST, DELETE, PATCH, OPTIONS"
_HEADERS = "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,Range,Authorization"
_LONGEST_AGE = 86400  # AWS's limit, and no browser keeps a preflight for longer


@dataclass(frozen=True)
class Cors:
    preflight: Exit
    headers: dict[str, str]


def read_cors(values: Values) -> Cors | None:
    if not values.flag("enable-cors"):
        return None
    origins = items_of(values.text("cors-allow-origin")) or ("*",)
    conditions = [Condition(METHOD, ("OPTIONS",))]
    if "*" in origins:
        origins = ("*",)
    else:
        conditions.append(Condition(HEADER, origins, header_name="Origin"))
    headers = {
        "allow-origin": origins[0],
        "allow-methods": values.text("cors-allow-methods", _METHODS),
        "allow-headers": values.text("cors-allow-headers", _HEADERS),
        "allow-credentials": "true" * values.flag("cors-allow-credentials", True),
        "expose-headers": values.text("cors-expose-headers"),
        "max-age": str(min(values.number("cors-max-age", _LONGEST_AGE), _LONGEST_AGE)),
    }
    if len(origins) > 1 or "*." in origins[0] or not all(map(is_buildable, conditions)):
        text = "a listener names one fixed origin, so CORS is left to the backend, and browsers refuse what it omits"
        values.note(Effect.DIFFERS, "cors-allow-origin", text, "Answer CORS in the application")
        return None
    preflight = Exit(text_response("204"), tuple(conditions))
    return Cors(preflight, {f"access-control-{name}": value for name, value in headers.items() if value})
