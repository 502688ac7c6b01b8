"""The actions of listeners and rules: what AWS refuses, what it fills in, and which target groups they tie up."""

import re
from collections.abc import Sequence

from pkg.sandbox.faults import require
from pkg.sandbox.services.elbv2 import targets
from pkg.sandbox.services.state import Account, Json, LoadBalancer, Rule, TargetGroup

_INVALID = "InvalidLoadBalancerAction"
_CONFLICT = "InvalidConfigurationRequest"
_CONFIGS = {
    "forward": "ForwardConfig",
    "redirect": "RedirectConfig",
    "fixed-response": "FixedResponseConfig",
    "authenticate-oidc": "AuthenticateOidcConfig",
    "authenticate-cognito": "AuthenticateCognitoConfig",
    "jwt-validation": "JwtValidationConfig",
}
_FINAL = ("forward", "redirect", "fixed-response")
# The protocols of the target groups that a listener can forward to.
_FORWARDS_TO = {
    "HTTP": ("HTTP", "HTTPS"),
    "HTTPS": ("HTTP", "HTTPS"),
    "TCP": ("TCP", "TCP_UDP", "TCP_QUIC"),
    "TLS": ("TCP", "TLS"),
    "UDP": ("UDP", "TCP_UDP"),
    "TCP_UDP": ("TCP_UDP",),
    "QUIC": ("QUIC", "TCP_QUIC"),
    "TCP_QUIC": ("TCP_QUIC",),
}
_UNCHANGED = {"Protocol": "#{protocol}", "Host": "#{host}", "Port": "#{port}", "Path": "/#{path}", "Query": "#{query}"}
_SESSION_DEFAULTS: Json = {
    "Scope": "openid",
    "SessionCookieName": "AWSELBAuthSessionCookie",
    "SessionTimeout": 604800,
    "OnUnauthenticatedRequest": "authenticate",
}
_CONTENT_TYPES = ("text/plain", "text/css", "text/html", "application/javascript", "application/json")


def normalised(actions: Sequence[Json], previous: Sequence[Json] = ()) -> list[Json]:
    """The actions as AWS would describe them, if they are valid on some listener."""
    require(actions, "At least one action is required")
    if len(actions) > 1:
        orders = {action.get("Order") for action in actions}
        require(None not in orders and len(orders) == len(actions), "Each of several actions needs its own Order")
    *first, last = ordered = sorted(actions, key=lambda action: action.get("Order", 0))
    ends_once = last["Type"] in _FINAL and not any(action["Type"] in _FINAL for action in first)
    require(ends_once, f"The last action, and no other, must be one of {', '.join(_FINAL)}", _INVALID)
    require(len(first) <= 1, "A rule can have only one action that authenticates", _INVALID)
    has_secret = any(action["Type"] == "authenticate-oidc" for action in previous)
    return [_normalised(action, has_secret) for action in ordered]


def _normalised(action: Json, has_secret: bool) -> Json:
    kind, field = action["Type"], _CONFIGS[action["Type"]]
    foreign = action.keys() - {"Type", "Order", field, *(["TargetGroupArn"] if kind == "forward" else [])}
    require(not foreign, f"A {kind} action takes no {', '.join(sorted(foreign))}")
    if kind == "forward":
        return _forward(action)
    require(field in action, f"A {kind} action needs a {field}")
    config = dict(action[field])
    if kind == "redirect":
        config = _UNCHANGED | config
        port = config["Port"]
        require(port == "#{port}" or (port.isdecimal() and 0 < int(port) < 65536), f"'{port}' is not a port")
        require(config["Path"].startswith("/"), "The path of a redirect must start with /")
    elif kind == "fixed-response":
        require(config.get("ContentType", "text/plain") in _CONTENT_TYPES, "The content type is not supported")
    elif kind == "jwt-validation":
        require(config["JwksEndpoint"].startswith("https://"), "The JwksEndpoint must be an HTTPS URL")
        require(len(config.get("AdditionalClaims", [])) <= 10, "At most 10 additional claims are allowed")
    else:
        config = _SESSION_DEFAULTS | config
        require(1 <= config["SessionTimeout"] <= 604800, "A session lasts from 1 to 604800 seconds")
        require(
            len(config.get("AuthenticationRequestExtraParams", {})) <= 10, "At most 10 extra parameters are allowed"
        )
    if kind == "authenticate-oidc":
        secret, keep = config.pop("ClientSecret", None), config.pop("UseExistingClientSecret", False)
        require(bool(secret) != keep, "Give either a client secret or UseExistingClientSecret", _INVALID)
        require(secret or has_secret, "There is no existing client secret to use", _INVALID)
        for key in ("Issuer", "AuthorizationEndpoint", "TokenEndpoint", "UserInfoEndpoint"):
            require(re.match(r"https://.", config[key]), f"The {key} must be an HTTPS URL", _INVALID)
    return action | {field: config}


def _forward(action: Json) -> Json:
    config, single = action.get("ForwardConfig", {}), action.get("TargetGroupArn")
    groups = config.get("TargetGroups") or ([{"TargetGroupArn": single}] if single else [])
    arns = [group.get("TargetGroupArn") for group in groups]
    require(arns and all(arns), "A forward action needs a target group")
    require(not single or arns == [single], "TargetGroupArn and ForwardConfig must name the same single target group")
    require(len(set(arns)) == len(arns), "A target group is named twice in one action")
    require(len(arns) <= 5, "An action can forward to at most 5 target groups")
    require(len(groups) == 1 or all("Weight" in group for group in groups), "Each of several groups needs a weight")
    groups = [{"Weight": 1} | group for group in groups]
    require(all(0 <= group["Weight"] <= 999 for group in groups), "A weight must be between 0 and 999")
    stickiness = {"Enabled": False} | config.get("TargetGroupStickinessConfig", {})
    require(1 <= stickiness.get("DurationSeconds", 1) <= 604800, "Stickiness lasts from 1 to 604800 seconds")
    result = action | {"ForwardConfig": {"TargetGroups": groups, "TargetGroupStickinessConfig": stickiness}}
    return result | {"TargetGroupArn": arns[0]} if len(arns) == 1 else result


def as_shown(balancer: LoadBalancer, actions: list[Json]) -> list[Json]:
    """An NLB leaves out the weight of a forward's only group."""
    if balancer.is_application or "TargetGroupArn" not in actions[0]:
        return actions
    only = {"TargetGroups": [{"TargetGroupArn": actions[0]["TargetGroupArn"]}]}
    return [actions[0] | {"ForwardConfig": actions[0]["ForwardConfig"] | only}]


def _group_arns(actions: Sequence[Json]) -> list[str]:
    forwards = (action["ForwardConfig"] for action in actions if action["Type"] == "forward")
    return [group["TargetGroupArn"] for forward in forwards for group in forward["TargetGroups"]]


def check_fit(
    account: Account, balancer: LoadBalancer, listener: Json, actions: Sequence[Json], replacing: Rule | None = None
) -> None:
    """Refuses normalised actions that the listener so described, on this load balancer, cannot have."""
    protocol = listener["Protocol"]
    for action in actions:
        kind = action["Type"]
        require(kind == "forward" or balancer.is_application, f"A {protocol} listener can only forward", _INVALID)
        require(kind in _FINAL or protocol == "HTTPS", f"A {kind} action needs an HTTPS listener", _INVALID)
        if kind == "redirect":
            _check_redirect(action["RedirectConfig"], listener)
        if kind == "forward":
            _check_forward(action["ForwardConfig"], balancer, protocol)
    groups = [account.target_group(arn) for arn in _group_arns(actions)]
    for group in groups:
        _check_group(balancer, protocol, group)
    if len(groups) > 1:
        _check_mix(balancer, groups, actions[-1]["ForwardConfig"]["TargetGroupStickinessConfig"]["Enabled"])
    _check_room(account, balancer, {group.arn for group in groups}, replacing)


def _check_room(account: Account, balancer: LoadBalancer, arns: set[str], replacing: Rule | None) -> None:
    if arns <= balancer.target_groups.keys():
        return
    old = _group_arns(replacing.actions) if replacing else []
    freed = {arn for arn in old if len(account.target_groups[arn].users) == 1}
    attached = (balancer.target_groups.keys() - freed) | arns
    if balancer.is_application:
        code = "TooManyUniqueTargetGroupsPerLoadBalancer"
        account.check_quota(len(attached), 100, code, "target groups per load balancer", fixed=True)
    targets.check_room(account, balancer, (account.target_groups[arn] for arn in attached))


def _check_forward(config: Json, balancer: LoadBalancer, protocol: str) -> None:
    stickiness = config["TargetGroupStickinessConfig"]
    if balancer.is_application:
        require(not stickiness["Enabled"] or "DurationSeconds" in stickiness, "Stickiness needs a duration")
    else:
        require("DurationSeconds" not in stickiness, "Stickiness on a Network Load Balancer has no duration")
    is_weighted = any(group["Weight"] != 1 for group in config["TargetGroups"])
    require(not (is_weighted and "QUIC" in protocol), "A QUIC listener takes no weight", _CONFLICT)


def _check_redirect(config: Json, listener: Json) -> None:
    protocol = listener["Protocol"]
    require((protocol, config["Protocol"]) != ("HTTPS", "HTTP"), "A redirect cannot go from HTTPS to HTTP", _INVALID)
    own = {"Protocol": protocol, "Port": str(listener["Port"])}
    moves = any(config[key] not in (_UNCHANGED[key], own.get(key)) for key in ("Protocol", "Host", "Port", "Path"))
    require(moves, "The redirect is a loop: it must change the protocol, host, port or path", _INVALID)


def _check_group(balancer: LoadBalancer, protocol: str, group: TargetGroup) -> None:
    description = group.description
    compatible = description["Protocol"] in _FORWARDS_TO[protocol]
    compatible &= description["TargetType"] != "alb" or protocol == "TCP"
    require(compatible, f"A {protocol} listener cannot forward to '{group.arn}'", "IncompatibleProtocols")
    if (version := description.get("ProtocolVersion", "HTTP1")) != "HTTP1":
        require(protocol == "HTTPS", f"The {version} target group '{group.arn}' needs an HTTPS listener", _INVALID)
    if description["IpAddressType"] == "ipv6":
        dualstack = balancer.description["IpAddressType"] != "ipv4"
        require(dualstack, f"The IPv6 target group '{group.arn}' needs a dualstack load balancer", _CONFLICT)
    free = group.load_balancer is None or group.load_balancer is balancer
    require(free, f"'{group.arn}' already belongs to another load balancer", "TargetGroupAssociationLimit")


def _check_mix(balancer: LoadBalancer, groups: Sequence[TargetGroup], sticky: bool) -> None:
    if any(group.attributes.get("stickiness.enabled") == "true" for group in groups):
        require(sticky, "Weighting a sticky target group needs stickiness on the action too", _CONFLICT)
    families = {group.description["IpAddressType"] for group in groups}
    require(len(families) == 1, "The target groups of one action must have one address type", _CONFLICT)
    if not balancer.is_application:
        kinds = {group.description["Protocol"] for group in groups}
        require(len(kinds) == 1, "Weighted target groups must have one protocol", _CONFLICT)
        require("QUIC" not in groups[0].description["Protocol"], "QUIC target groups cannot be weighted", _CONFLICT)


def assign(account: Account, rule: Rule, actions: list[Json]) -> None:
    """Gives a rule new actions. A target group belongs to a load balancer for as long as some rule there names it."""
    balancer = rule.listener.load_balancer
    old, new = _group_arns(rule.actions), _group_arns(actions)
    rule.actions = actions
    for arn in new:
        group = balancer.target_groups[arn] = account.target_groups[arn]
        if not group.users:
            group.load_balancer, group.in_use_since = balancer, account.now
        group.users.add(rule.arn)
    for arn in set(old).difference(new):
        group = account.target_groups[arn]
        group.users.remove(rule.arn)
        if not group.users:
            group.load_balancer, group.released_at = None, account.now
            del balancer.target_groups[arn]
