"""A rule's actions and transforms as a route rule's backends and filters, and its ListenerRuleConfiguration."""

from collections.abc import Callable, Iterator

import msgspec

from pkg.k8s.meta import Json
from pkg.model.evaluation import Request, rewritten
from pkg.model.routing import SOURCE_IP, Action, Cognito, FixedResponse, Forward, Jwt, Oidc, Redirect, Rule
from pkg.tools.migrate.objects import compact

_REST = "/zq7"  # an unlikely text, which stands for whatever follows a prefix


def backend_refs(rule: Rule, backend_of: Callable[[str], Json]) -> list[Json]:
    last = rule.actions[-1]
    targets = last.targets if isinstance(last, Forward) else ()
    is_weighted = len(targets) > 1 or any(target.weight != 1 for target in targets)
    return [backend_of(target.group) | ({"weight": target.weight} if is_weighted else {}) for target in targets]


def filters_of(rule: Rule, host: str, match: Json, port: int) -> list[Json]:
    """Returns the filters for a rule's redirect or rewrites.

    Where a route has no equal, it gets the nearest thing, and the proof lists what that changes.
    """
    last = rule.actions[-1]
    if isinstance(last, Redirect):
        return [{"type": "RequestRedirect", "requestRedirect": _redirect(last, host, port)}]
    rewrite = _rewrite(rule, host, match["path"]) if rule.transforms else {}
    return [{"type": "URLRewrite", "urlRewrite": rewrite}] if rewrite else []


def _redirect(redirect: Redirect, host: str, port: int) -> Json:
    def fixed(text: str) -> str:
        return "" if "#{" in text or "*" in text else text

    scheme, path = fixed(redirect.protocol).lower(), fixed(redirect.path)
    hostname = "" if redirect.host == "#{host}" else fixed(redirect.host.replace("#{host}", host or "*"))
    return compact(
        scheme=scheme,
        hostname=hostname.lower(),
        # With a scheme and no port, a route redirects to the scheme's usual port.
        port=int(fixed(redirect.port) or 0) or (port if scheme else None),
        path={"type": "ReplaceFullPath", "replaceFullPath": path} if path else None,
        statusCode=int(redirect.status_code[-3:]),
    )


def _rewrite(rule: Rule, host: str, path: Json) -> Json:
    """Returns the URLRewrite that does what the rule's transforms do.

    Their regular expressions are not parsed. They are tried on a made-up request, to see what they do.
    """
    stem = path["value"] if path["type"] != "RegularExpression" else "/"
    request = Request(host.replace("*", _REST[1:]) or f"{_REST[1:]}.example", stem)
    if path["type"] != "Exact":
        request = Request(request.host, stem.removesuffix("/") + _REST)
    sent = rewritten(request, rule)
    hostname = sent.host if sent.host != request.host and _REST[1:] not in sent.host else ""
    change = None
    if sent.path != request.path and _REST[1:] not in sent.path:
        change = {"type": "ReplaceFullPath", "replaceFullPath": sent.path}
    elif sent.path != request.path and sent.path.endswith(_REST) and path["type"] == "PathPrefix":
        change = {"type": "ReplacePrefixMatch", "replacePrefixMatch": sent.path.removesuffix(_REST) or "/"}
    return compact(hostname=hostname, path=change)


def rule_settings(rule: Rule) -> Json:
    """Returns the spec of the rule's ListenerRuleConfiguration, without tags. It is empty if the rule needs none."""
    sources = [
        {"field": SOURCE_IP, "sourceIPConfig": {"values": list(condition.values)}}
        for condition in rule.conditions
        if condition.field == SOURCE_IP
    ]
    return compact(actions=[entry for action in rule.actions for entry in _action(action)], conditions=sources)


def _camel(action: Action) -> Json:
    return compact(**{name[0].lower() + name[1:]: value for name, value in msgspec.to_builtins(action).items()})


def _action(action: Action) -> Iterator[Json]:
    if isinstance(action, Forward) and action.sticky:
        stickiness = compact(enabled=True, durationSeconds=action.sticky_seconds)
        yield {"type": "forward", "forwardConfig": {"targetGroupStickinessConfig": stickiness}}
    elif isinstance(action, Redirect) and action.query != "#{query}":
        yield {"type": "redirect", "redirectConfig": {"query": action.query}}
    elif isinstance(action, FixedResponse):
        yield {
            "type": "fixed-response",
            "fixedResponseConfig": _camel(action) | {"statusCode": int(action.status_code)},
        }
    elif isinstance(action, Cognito):
        yield {"type": "authenticate-cognito", "authenticateCognitoConfig": _camel(action)}
    elif isinstance(action, Oidc):
        settings = _camel(action)
        secret = {"name": settings.pop("clientId")}  # while migrating, a client's id is its Secret's name
        yield {"type": "authenticate-oidc", "authenticateOIDCConfig": settings | {"secret": secret}}
    elif isinstance(action, Jwt):
        claims = [
            {"format": claim.format, "name": claim.name, "values": list(claim.values)}
            for claim in action.additional_claims
        ]
        settings = compact(jwksEndpoint=action.jwks_endpoint, issuer=action.issuer, additionalClaims=claims)
        yield {"type": "jwt-validation", "jwtValidationConfig": settings}
