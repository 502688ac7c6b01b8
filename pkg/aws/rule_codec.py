"""Actions, conditions and transforms, to and from the shapes of AWS's API."""

from collections.abc import Sequence

import msgspec

from pkg.k8s.meta import Json
from pkg.model import routing
from pkg.model.routing import (
    Action,
    Actions,
    ClientSecret,
    Cognito,
    Condition,
    FixedResponse,
    Forward,
    Jwt,
    Oidc,
    QueryPair,
    Redirect,
    Rewrite,
    Rule,
    Transform,
    Weighted,
)

_ACTIONS: dict[type[Action], tuple[str, str]] = {
    Redirect: ("redirect", "RedirectConfig"),
    FixedResponse: ("fixed-response", "FixedResponseConfig"),
    Oidc: ("authenticate-oidc", "AuthenticateOidcConfig"),
    Cognito: ("authenticate-cognito", "AuthenticateCognitoConfig"),
    Jwt: ("jwt-validation", "JwtValidationConfig"),
}
_ACTION_TYPES = {name: (kind, config) for kind, (name, config) in _ACTIONS.items()}
_CONDITIONS = {
    routing.HOST: "HostHeaderConfig",
    routing.PATH: "PathPatternConfig",
    routing.HEADER: "HttpHeaderConfig",
    routing.METHOD: "HttpRequestMethodConfig",
    routing.QUERY: "QueryStringConfig",
    routing.SOURCE_IP: "SourceIpConfig",
}
_TRANSFORMS = {"url-rewrite": "UrlRewriteConfig", "host-header-rewrite": "HostHeaderRewriteConfig"}


def fields_of(value: msgspec.Struct) -> Json:
    """A value that has AWS's field names, without what is unset."""
    return {key: field for key, field in msgspec.to_builtins(value).items() if field not in (None, {}, [], ())}


def _encode_forward(forward: Forward) -> Json:
    first = forward.targets[0]
    if len(forward.targets) == 1 and first.weight == 1 and not forward.sticky:
        return {"Type": "forward", "TargetGroupArn": first.group}
    stickiness: Json = {"Enabled": forward.sticky}
    if forward.sticky_seconds:
        stickiness["DurationSeconds"] = forward.sticky_seconds
    groups = [{"TargetGroupArn": target.group, "Weight": target.weight} for target in forward.targets]
    return {"Type": "forward", "ForwardConfig": {"TargetGroups": groups, "TargetGroupStickinessConfig": stickiness}}


def encode_actions(actions: Actions, secret: ClientSecret | None) -> list[Json]:
    encoded = []
    for order, action in enumerate(actions, 1):
        if isinstance(action, Forward):
            encoded.append(_encode_forward(action) | {"Order": order})
            continue
        name, config = _ACTIONS[type(action)]
        fields = fields_of(action)
        if isinstance(action, Oidc):
            fields |= {"ClientSecret": secret.reveal()} if secret else {"UseExistingClientSecret": True}
        encoded.append({"Type": name, config: fields, "Order": order})
    return encoded


def _decode_action(described: Json) -> Action:
    if described["Type"] != "forward":
        kind, config_name = _ACTION_TYPES[described["Type"]]
        return msgspec.convert(described[config_name], kind)
    config = described.get("ForwardConfig") or {"TargetGroups": [{"TargetGroupArn": described["TargetGroupArn"]}]}
    stickiness = config.get("TargetGroupStickinessConfig", {})
    targets = tuple(Weighted(group["TargetGroupArn"], group.get("Weight", 1)) for group in config["TargetGroups"])
    return Forward(targets, stickiness.get("Enabled", False), stickiness.get("DurationSeconds"))


def decode_actions(described: Sequence[Json]) -> Actions:
    return tuple(_decode_action(action) for action in sorted(described, key=lambda action: action.get("Order", 0)))


def encode_conditions(conditions: Sequence[Condition]) -> list[Json]:
    def encode(condition: Condition) -> Json:
        config: Json = {
            "Values": [*map(fields_of, condition.pairs), *condition.values],
            "RegexValues": list(condition.regex_values),
            "HttpHeaderName": condition.header_name,
        }
        return {"Field": condition.field, _CONDITIONS[condition.field]: {k: v for k, v in config.items() if v}}

    return [encode(condition) for condition in conditions]


def _decode_condition(described: Json) -> Condition:
    field = described["Field"]
    config = described.get(_CONDITIONS[field]) or described  # old rules have their values at the top only
    if field == routing.QUERY:
        return Condition(field, pairs=msgspec.convert(config["Values"], tuple[QueryPair, ...]))
    values, regex_values = tuple(config.get("Values", ())), tuple(config.get("RegexValues", ()))
    return Condition(field, values, regex_values, config.get("HttpHeaderName", ""))


def encode_transforms(transforms: Sequence[Transform]) -> list[Json] | None:
    return [
        {"Type": transform.type, _TRANSFORMS[transform.type]: {"Rewrites": msgspec.to_builtins(transform.rewrites)}}
        for transform in transforms
    ] or None


def decode_rule(described: Json, tags: dict[str, str]) -> Rule:
    transforms = tuple(
        Transform(
            transform["Type"],
            msgspec.convert(transform[_TRANSFORMS[transform["Type"]]]["Rewrites"], tuple[Rewrite, ...]),
        )
        for transform in described.get("Transforms", ())
    )
    return Rule(
        tuple(map(_decode_condition, described["Conditions"])),
        decode_actions(described["Actions"]),
        transforms,
        tags=tags,
        arn=described["RuleArn"],
        priority=int(described["Priority"]),
    )
