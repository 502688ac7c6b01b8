"""The guards in one Ingress's annotations. One that an ALB cannot build shuts the paths that it is for."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from pkg.annotations import alb
from pkg.annotations.declaration import Annotation, Reader
from pkg.k8s.ingress import Ingress
from pkg.k8s.names import shortened
from pkg.model.problems import Problems
from pkg.tools.nginx.config_map import Config
from pkg.tools.nginx.notes import Effect, Note
from pkg.tools.nginx.snippets import Access
from pkg.tools.nginx.values import Values, cidrs_of

_SIGN_IN: tuple[Annotation[Any], ...] = (
    alb.AUTH_TYPE,
    alb.OIDC,
    alb.COGNITO,
    alb.JWT,
    alb.UNAUTHENTICATED,
    alb.AUTH_SCOPE,
    alb.AUTH_COOKIE,
    alb.AUTH_TIMEOUT,
)
_OIDC = {
    "issuer": "https://ISSUER",
    "authorizationEndpoint": "https://ISSUER/AUTHORIZE",
    "tokenEndpoint": "https://ISSUER/TOKEN",
    "userInfoEndpoint": "https://ISSUER/USERINFO",
    "secretName": "SECRET_WITH_clientID_AND_clientSecret",
}
_AGAIN = "to this Ingress, where nginx does not read it, and run this again"
_FOR_OAUTH2_PROXY = (
    "The ALB can sign users in itself. Allow the redirect URI https://HOST/oauth2/idpresponse at your provider, "
    "and limit who may sign in there. Fill these in, add them to this Ingress, and run this again:\n"
    f"{alb.AUTH_TYPE.key()}: oidc\n{alb.OIDC.key()}: '{json.dumps(_OIDC)}'"
)


@dataclass
class Guards:
    access: list[Access] = field(default_factory=list)
    any_suffices: bool = False  # an allowed source needs no sign-in
    needs_sign_in: bool = False
    needs_web_acl: bool = False
    no_sign_in: Note | None = None  # why the ALB has none in its place
    no_web_acl: Note | None = None
    sign_in: dict[str, str] = field(default_factory=dict)  # the ALB's annotations that take its place
    web_acl: str = ""
    trust_store: str = ""
    shut: Note | None = None  # why none of its paths can be served
    shuts_host: Note | None = None


def read_guards(ingress: Ingress, values: Values, config: Config) -> Guards:
    satisfy = values.text("satisfy", "all")
    if satisfy not in ("any", "all"):
        values.note(Effect.IGNORED, "satisfy", "it is neither `any` nor `all`")
    guards = Guards(any_suffices=satisfy == "any")
    _read_sources(guards, values, config)
    _read_sign_in(guards, ingress, values, config)
    _read_modsecurity(guards, ingress, values, config)
    read_client_certificate(guards, ingress, values)
    return guards


def _read_sources(guards: Guards, values: Values, config: Config) -> None:
    def ranges(name: str) -> tuple[str, ...]:
        try:
            cidrs = cidrs_of(values.text(name))
            if name in values and not cidrs and (values.text(name) or name != "whitelist-source-range"):
                raise ValueError("it names no address")
            return cidrs
        except ValueError as error:
            guards.shut = values.note(Effect.BLOCKED, name, str(error)[:120], "Correct it, or use a web ACL")
            return ()

    allowed, by_old_name = ranges("allowlist-source-range"), ranges("whitelist-source-range")
    if allowed and by_old_name:
        values.note(Effect.IGNORED, "whitelist-source-range", "allowlist-source-range takes its place")
    if denied := ranges("denylist-source-range") or config.denied:
        guards.access.append(Access(False, denied))
    if allowed := allowed or by_old_name or config.allowed:
        guards.access += [Access(True, allowed), Access(False)]


def _read_sign_in(guards: Guards, ingress: Ingress, values: Values, config: Config) -> None:
    asking = [name for name in ("auth-url", "auth-type", "auth-secret") if values.text(name)]
    is_global = values.flag("enable-global-auth", True) and bool(config.sign_in_url)
    if not asking and not is_global:
        return
    guards.needs_sign_in = True
    guards.sign_in = _sign_in_of_alb(ingress)
    url = values.text("auth-url", config.sign_in_url if is_global else "")
    if guards.sign_in:
        effect, remedy = Effect.DIFFERS, "Have the application read the x-amzn-oidc-* headers, if it needs the user"
        text = "the ALB's own sign-in takes its place"
    elif re.search("oauth2|vouch", url + (values.peek("auth-signin") if url else ""), re.IGNORECASE):
        effect, text, remedy = Effect.BLOCKED, "an ALB cannot ask oauth2-proxy", _FOR_OAUTH2_PROXY
    else:
        effect, text = Effect.BLOCKED, "an ALB cannot ask another server" if url else "an ALB checks no password"
        remedy = f"Check it in the application, or add {alb.AUTH_TYPE.key()} or {alb.JWT.name} {_AGAIN}"
    if asking:
        note = values.note(effect, asking[0], text, remedy)
        for name in asking[1:]:
            values.note(Effect.REMARK, name, "it is part of that sign-in, and is not carried over")
    else:
        note = Note(effect, ingress.ref, f"data.global-auth-url of {config.ref}", text, remedy)
        values.notes += [note] if guards.sign_in else []  # else it is said only if a path needs it
    guards.no_sign_in = None if guards.sign_in else note


def _sign_in_of_alb(ingress: Ingress) -> dict[str, str]:
    """Returns the ALB's sign-in annotations that the user has added, if they turn strangers away."""
    reader, annotations = Reader(ingress, Problems()), ingress.metadata.annotations
    provider = {"oidc": alb.OIDC.key(), "cognito": alb.COGNITO.key()}.get(reader.value(alb.AUTH_TYPE))
    signs_in = provider in annotations and reader.value(alb.UNAUTHENTICATED) != "allow"
    if not signs_in and not reader.get(alb.JWT):
        return {}
    return {known.key(): annotations[known.key()] for known in _SIGN_IN if known.key() in annotations}


def _read_modsecurity(guards: Guards, ingress: Ingress, values: Values, config: Config) -> None:
    # Its rules count only if it is switched on. Without the ConfigMap, we cannot tell that it is not.
    has_rules = [name for name in ("enable-owasp-core-rules", "modsecurity-snippet") if name in values]
    if not values.flag("enable-modsecurity", config.has_modsecurity or bool(has_rules and not config.ref)):
        return
    guards.needs_web_acl = True
    acl = ingress.metadata.annotations.get(alb.WAFV2_ARN.key(), "").strip()
    name = "enable-modsecurity" if "enable-modsecurity" in values or not has_rules else has_rules[0]
    if acl.startswith("arn:"):
        guards.web_acl = acl
        values.note(Effect.DIFFERS, name, "the web ACL takes the place of ModSecurity, for the whole ALB")
    else:
        text = "an ALB has no ModSecurity" + ("" if name in values else f", which {config.ref} switches on")
        remedy = f"Make a web ACL, add {alb.WAFV2_ARN.key()} {_AGAIN}"
        guards.no_web_acl = values.note(Effect.BLOCKED, name, text, remedy)


def read_client_certificate(guards: Guards, ingress: Ingress, values: Values) -> None:
    secret = values.text("auth-tls-secret")
    if not secret:
        return
    mode, subject = values.text("auth-tls-verify-client", "on"), values.text("auth-tls-match-cn")
    remedy = "Check the certificate in the application, with mutual-authentication in the mode passthrough"
    if subject:
        guards.shuts_host = values.note(Effect.BLOCKED, "auth-tls-match-cn", "an ALB checks no subject", remedy)
    elif mode.startswith("optional"):
        text = "the backend decides by nginx's ssl-client-* headers, which any client could send through an ALB"
        guards.shuts_host = values.note(Effect.BLOCKED, "auth-tls-verify-client", text, remedy)
    elif mode != "off":
        key = secret if "/" in secret else f"{ingress.namespace}/{secret}"
        guards.trust_store = shortened(re.sub(r"[^A-Za-z0-9]+", "-", key).strip("-"), 32)
        text = "the ALB checks client certificates, and the backend gets X-Amzn-Mtls-* in place of ssl-client-*"
        remedy = f"Make the trust store {guards.trust_store} from the ca.crt of the Secret {key}"
        values.note(Effect.DIFFERS, "auth-tls-secret", text, remedy)
