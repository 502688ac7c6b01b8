"""A route rule's filters: redirects, rewrites, and the ListenerRuleConfiguration that adds AWS's own actions."""

import re
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from pkg.building.context import Context
from pkg.building.secrets import oidc_client
from pkg.gateway.configuration import Fault
from pkg.k8s.gateway import Match, PathChange, RouteRule, UrlChange
from pkg.k8s.gateway_settings import (
    GROUP,
    RULE_CONFIGURATION,
    ActionSettings,
    RuleConfiguration,
    RuleSpec,
    SessionSettings,
)
from pkg.model.intent import Guard, GuardType
from pkg.model.problems import ConfigError
from pkg.model.routing import Actions, ClientSecret, Cognito, Jwt, JwtClaim, Oidc, Redirect, Rewrite, Transform
from pkg.model.stack import Listener

_SUPPORTED = ("RequestRedirect", "URLRewrite", "ExtensionRef")
_GUARDS = ("ExtensionRef", "ExternalAuth")
_LAST_ACTIONS = ("forward", "redirect", "fixed-response")
_PORTS = {"http": 80, "https": 443}


def ignored_parts(rule: RouteRule) -> Iterator[str]:
    """Yields the parts of a rule that an ALB ignores. Raises for one without which requests would go wrong."""
    redirected = False
    for route_filter in rule.filters:
        if route_filter.type not in _SUPPORTED and not redirected:
            raise ConfigError(f"an ALB has nothing like the filter {route_filter.type}", "Remove it")
        redirected |= route_filter.type == "RequestRedirect"
        if route_filter.type not in _SUPPORTED:
            yield f"the filter {route_filter.type}"
    yield from (name for name in ("timeouts", "retry", "session_persistence") if getattr(rule, name))
    for ref in rule.backend_refs:
        if guard := next((route_filter.type for route_filter in ref.filters if route_filter.type in _GUARDS), None):
            raise ConfigError(
                f"the backend {ref.name} has the filter {guard}, which may guard it", "Move it to the rule"
            )
    yield from (f"the filters of the backend {ref.name}" for ref in rule.backend_refs if ref.filters)


def unbuilt_guards(rule: RouteRule, extension: RuleSpec, field: str) -> Iterator[Guard]:
    """Yields what a rule asks for that may guard its backends, and that is left out."""
    for ref in rule.backend_refs:
        # Any but a mirror changes what the backend is sent or shows, as by removing a header that it trusts.
        changing = [route_filter.type for route_filter in ref.filters if route_filter.type != "RequestMirror"]
        if changing and ref.weight:
            wrong = f"an ALB cannot apply the filter {changing[0]} to the backend {ref.name}, which it may guard"
            remedy = "Remove it, or move a redirect or a rewrite to the rule"
            yield Guard(GuardType.UNBUILT, f"{field}.backendRefs", wrong, remedy)
    checks = [action for action in extension.actions if action.type not in _LAST_ACTIONS]
    if len(checks) > 1 or any(not _has_settings(action) for action in checks):
        wrong = "its ListenerRuleConfiguration has a sign-in or a token check that cannot be built"
        yield Guard(GuardType.UNBUILT, f"{field}.filters", wrong, "Give it one such action, with that type's settings")
    matches = range(len(rule.matches) or 1)
    for condition in extension.conditions:
        if condition.match_indexes is not None and not any(index in matches for index in condition.match_indexes):
            wrong = "a source condition of its ListenerRuleConfiguration is for no match that the rule has"
            yield Guard(GuardType.SOURCES, f"{field}.filters", wrong, "Correct matchIndexes, which count from 0")


def _has_settings(action: ActionSettings) -> bool:
    return bool(action.jwt_validation_config or action.authenticate_cognito_config or action.oidc_config)


def rule_configuration(rule: RouteRule, namespace: str, context: Context) -> RuleSpec:
    references = [route_filter.extension_ref for route_filter in rule.filters if route_filter.extension_ref]
    if not references:
        return RuleSpec()
    if len(references) > 1 or (references[0].group, references[0].kind) != (GROUP, RuleConfiguration.KIND):
        raise Fault(
            "IncompatibleFilters", "a rule takes one extension, a ListenerRuleConfiguration", "Remove any other"
        )
    configuration = context.view.get(RULE_CONFIGURATION, key := f"{namespace}/{references[0].name}")
    if configuration is None:
        raise Fault("IncompatibleFilters", f"there is no ListenerRuleConfiguration {key}", "Create it")
    return configuration.spec


def authentication(spec: RuleSpec, namespace: str, context: Context) -> tuple[Actions, ClientSecret | None]:
    for action in spec.actions:
        if jwt := action.jwt_validation_config:
            claims = tuple(JwtClaim(claim.format, claim.name, claim.values) for claim in jwt.additional_claims)
            return (Jwt(jwt.jwks_endpoint, jwt.issuer, claims),), None
        if pool := action.authenticate_cognito_config:
            return (Cognito(**msgspec.structs.asdict(pool)),), None
        if oidc := action.oidc_config:
            client_id, secret = oidc_client(context, namespace, oidc.secret.name)
            session = {name: getattr(oidc, name) for name in SessionSettings.__struct_fields__}
            endpoints = oidc.authorization_endpoint, oidc.token_endpoint, oidc.user_info_endpoint
            return (Oidc(oidc.issuer, *endpoints, client_id, **session),), secret
    return (), None


def redirect_to(change: UrlChange, query: str) -> Redirect:
    if change.status_code not in (301, 302):
        raise ConfigError(f"an ALB cannot redirect with the status {change.status_code}", "Use 301 or 302")
    path, port = change.path.replace_full_path, change.port or _PORTS.get(change.scheme or "")
    if any(wildcard in (path or change.path.replace_prefix_match or "") for wildcard in "*?"):
        raise ConfigError("the path of a redirect has * or ?", "Remove it")
    protocol = change.scheme.upper() if change.scheme else "#{protocol}"
    return Redirect(
        f"HTTP_{change.status_code}",
        protocol,
        change.hostname or "#{host}",
        str(port or "#{port}"),
        path or "/#{path}",
        query,
    )


def without_loop(
    redirect: Redirect, transforms: tuple[Transform, ...], listener: Listener
) -> tuple[Redirect, tuple[Transform, ...]]:
    """Moves the first letter of a new prefix from the rewrite into a redirect that would change nothing itself.

    AWS refuses such a redirect, even though a rewrite has changed the path before it.
    """
    rewrite = next((transform.rewrites[0] for transform in transforms if transform.type == "url-rewrite"), None)
    changes_nothing = (
        (redirect.host, redirect.path) == ("#{host}", "/#{path}")
        and redirect.port in ("#{port}", str(listener.port))
        and redirect.protocol in ("#{protocol}", listener.protocol)
    )
    if not (changes_nothing and rewrite and re.match(r"/\w[^/$]", rewrite.replace)):
        return redirect, transforms
    shorter = Transform("url-rewrite", (Rewrite(rewrite.regex, "/" + rewrite.replace[2:]),))
    return replace(redirect, path=rewrite.replace[:2] + "#{path}"), (shorter,)


def transforms_for(rule: RouteRule, match: Match) -> tuple[Transform, ...]:
    transforms = []
    for route_filter in rule.filters:
        rewrite, redirect = route_filter.url_rewrite, route_filter.request_redirect
        path = rewrite.path if rewrite else PathChange(None, redirect.path.replace_prefix_match if redirect else None)
        if re.search(r"\$[0-9{]", path.replace_full_path or path.replace_prefix_match or ""):
            raise ConfigError("an ALB would read the $ in the new path as a group's number", "Write it as %24")
        if path.replace_full_path is not None:
            transforms.append(Transform("url-rewrite", (Rewrite("^([^?]*)", path.replace_full_path),)))
        elif (prefix := path.replace_prefix_match) is not None:
            # The second group is the slash after the prefix, which is kept unless the replacement brings its own.
            replacement = (prefix or "/") if not prefix or prefix.endswith("/") else f"{prefix}$2"
            # A dot may stay as it is: the rule's condition has already matched the prefix as plain text.
            stem = re.sub(r"[$()*+\[\]]", r"\\\g<0>", match.path.value.removesuffix("/"))
            transforms.append(Transform("url-rewrite", (Rewrite(f"(^{stem}(/)?)", replacement),)))
        if rewrite and rewrite.hostname:
            transforms.append(Transform("host-header-rewrite", (Rewrite(".*", rewrite.hostname),)))
    return tuple(transforms)
