"""What becomes of each setting that the translation does not read, so that none is passed over in silence."""

import difflib
import re
from functools import lru_cache

from pkg.annotations.nginx import GUARD_NAMES, guard_of
from pkg.building.stray_guards import asks_for_nothing
from pkg.model.intent import GuardType
from pkg.tools.nginx.notes import Effect

_LIKENESS = 0.85
_GUARD_WORDS = re.compile(
    r"\b(auth|jwt|oidc|snippets?|policies|block)\b|(?<!limit-)(white|black|allow|deny|block)-?list"
)
_NEEDLESS = Effect.REMARK, "it tunes nginx, and an ALB needs nothing in its place", ""


def _differs(text: str, remedy: str = "") -> tuple[Effect, str, str]:
    return Effect.DIFFERS, text, remedy


# The annotations and the ConfigMap have these names in common.
_FATES = {
    "proxy-buffer-size proxy-buffering proxy-buffers-number proxy-busy-buffers-size proxy-max-temp-file-size "
    "client-body-buffer-size proxy-request-buffering proxy-http-version proxy-connect-timeout service-upstream "
    "enable-rewrite-log http2-push-preload connection-proxy-header ssl-prefer-server-ciphers preserve-trailing-slash "
    "use-port-in-redirects relative-redirects disable-proxy-intercept-errors": _NEEDLESS,
    "enable-access-log": (Effect.REMARK, "an ALB logs all its requests to S3, or none", ""),
    "limit-rps limit-rpm limit-connections limit-rate limit-rate-after limit-burst-multiplier limit-allowlist "
    "limit-whitelist global-rate-limit global-rate-limit-window global-rate-limit-key": _differs(
        "an ALB limits no rate", "Add a web ACL with a rate-based rule"
    ),
    "custom-http-errors default-backend": _differs("an ALB passes a backend's errors on, and has no fallback"),
    "custom-headers add-headers hide-headers": _differs(
        "these response headers are not changed", "Set them in the application"
    ),
    "proxy-set-headers x-forwarded-prefix": _differs("an ALB adds no request header", "Configure the application"),
    "mirror-target mirror-host mirror-request-body": _differs("an ALB mirrors no request"),
    "proxy-cookie-domain proxy-cookie-path proxy-redirect-from proxy-redirect-to": _differs(
        "an ALB does not rewrite a response", "Configure the application"
    ),
    "proxy-next-upstream proxy-next-upstream-timeout proxy-next-upstream-tries retry-non-idempotent": _differs(
        "an ALB tries no second target"
    ),
    "ssl-ciphers ssl-protocols": _differs("a listener has the controller's TLS policy", "Choose one with ssl-policy"),
    "upstream-hash-by upstream-hash-by-subset upstream-hash-by-subset-size load-balance": _differs(
        "targets take turns", "Choose stickiness or an algorithm with target-group-attributes"
    ),
    "enable-opentelemetry opentelemetry-operation-name opentelemetry-trust-incoming-span enable-opentracing": _differs(
        "an ALB reports no spans"
    ),
    "use-gzip enable-brotli": _differs("an ALB compresses nothing", "Compress in the application"),
    "stream-snippet": _differs("an ALB takes only HTTP", "Give that backend a Service of type LoadBalancer"),
    "proxy-ssl-ciphers proxy-ssl-name proxy-ssl-protocols proxy-ssl-server-name proxy-ssl-verify "
    "proxy-ssl-verify-depth": _differs("an ALB sends a target no server name, and does not check its certificate"),
}
_BY_NAME = {name: fate for names, fate in _FATES.items() for name in names.split()}

# Each of the first has an effect only beside the second.
_DEPENDENTS = {
    "auth-realm auth-secret-type": "auth-type",
    "auth-signin auth-signin-redirect-param auth-method auth-response-headers auth-request-redirect auth-snippet "
    "auth-proxy-set-headers auth-always-set-cookie auth-cache-key auth-cache-duration auth-keepalive "
    "auth-keepalive-requests auth-keepalive-share-vars auth-keepalive-timeout": "auth-url",
    "auth-tls-verify-client auth-tls-verify-depth auth-tls-error-page auth-tls-match-cn "
    "auth-tls-pass-certificate-to-upstream": "auth-tls-secret",
    "cors-allow-origin cors-allow-methods cors-allow-headers cors-allow-credentials cors-expose-headers "
    "cors-max-age": "enable-cors",
    "affinity-mode affinity-canary-behavior session-cookie-name session-cookie-path session-cookie-domain "
    "session-cookie-secure session-cookie-samesite session-cookie-conditional-samesite-none session-cookie-expires "
    "session-cookie-max-age session-cookie-change-on-failure": "affinity",
    "canary-by-header canary-by-header-value canary-by-header-pattern canary-by-cookie canary-weight "
    "canary-weight-total": "canary",
    "enable-owasp-core-rules modsecurity-snippet modsecurity-transaction-id": "enable-modsecurity",
    "fastcgi-index fastcgi-params-configmap": "backend-protocol",
    "permanent-redirect-code": "permanent-redirect",
    "temporal-redirect-code": "temporal-redirect",
}
MASTERS = {name: master for names, master in _DEPENDENTS.items() for name in names.split()}


def fate_of(name: str) -> tuple[Effect, str, str] | None:
    """Returns a setting's effect, with what to say and to do about it."""
    return _BY_NAME.get(name)


@lru_cache(maxsize=1024)
def looks_like_a_guard(name: str, value: str) -> bool:
    """For an annotation that nginx does not read. It may be a slip of a guard's name, or another controller's guard."""
    name = name.lower().replace("_", "-")
    for meant in difflib.get_close_matches(name, GUARD_NAMES, 1, _LIKENESS):
        if not meant.endswith("snippet"):
            guard = guard_of(f"/{meant}", value, "")
            return guard is not None and guard.type not in (GuardType.TLS, GuardType.BACKEND_TLS)
    return bool(_GUARD_WORDS.search(name)) and not asks_for_nothing(value)
