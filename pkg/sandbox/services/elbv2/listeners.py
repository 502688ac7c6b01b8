"""Listeners and their TLS settings."""

import re

from pkg.sandbox.faults import require
from pkg.sandbox.services import tag_store
from pkg.sandbox.services.elbv2 import actions, certificates, rules
from pkg.sandbox.services.elbv2.naming import check_selectors
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json, Listener, LoadBalancer

_PROTOCOLS = {"application": ("HTTP", "HTTPS"), "network": ("TCP", "TLS", "UDP", "TCP_UDP", "QUIC", "TCP_QUIC")}
# The settings that only some protocols have.
_TLS_SETTINGS: dict[str, tuple[str, ...]] = {
    "HTTPS": ("Certificates", "SslPolicy", "MutualAuthentication"),
    "TLS": ("Certificates", "SslPolicy", "AlpnPolicy"),
}
_ALPN_POLICIES = ("HTTP1Only", "HTTP2Only", "HTTP2Optional", "HTTP2Preferred", "None")
# AWS adds policies often, so they are known by their form.
_SSL_POLICY = re.compile(r"ELBSecurityPolicy-((TLS13|TLS|FS)(-[A-Za-z0-9]+)*-)?20\d\d-\d\d")


def _settings(account: Account, balancer: LoadBalancer, current: Json, params: Json) -> Json:
    """What a listener is like after a request. Settings that the request omits stay, where they still apply."""
    protocol, port = (current | params).get("Protocol", ""), (current | params).get("Port")
    require(protocol and port, "A listener needs a protocol and a port")
    kind = balancer.description["Type"]
    require(protocol in _PROTOCOLS[kind], f"A listener of this {kind} load balancer cannot use {protocol}")
    if "UDP" in protocol and balancer.description["IpAddressType"] == "dualstack":
        has_nat = balancer.description["EnablePrefixForIpv6SourceNat"] == "on"
        require(has_nat, f"A {protocol} listener of a dualstack load balancer needs EnablePrefixForIpv6SourceNat")
    own = _TLS_SETTINGS.get(protocol, ())
    for key in ("Certificates", "SslPolicy", "MutualAuthentication", "AlpnPolicy"):
        require(key in own or not params.get(key), f"A {protocol} listener takes no {key}")
    result: Json = {"Protocol": protocol, "Port": port}
    result |= {key: value for key in own if (value := params.get(key) or current.get(key))}
    if own:
        require("Certificates" in result, f"A certificate must be specified for {protocol} listeners")
        result["Certificates"] = [{"CertificateArn": certificates.checked(account, result["Certificates"])}]
        policy = result.setdefault("SslPolicy", "ELBSecurityPolicy-2016-08")
        require(_SSL_POLICY.fullmatch(policy), f"SSL policy '{policy}' not found", "SSLPolicyNotFound")
    if alpn := result.get("AlpnPolicy"):
        require(len(alpn) == 1 and alpn[0] in _ALPN_POLICIES, f"ALPN policy {alpn} not found", "ALPNPolicyNotFound")
        if alpn == ["None"]:
            del result["AlpnPolicy"]
    if protocol == "HTTPS":
        result["MutualAuthentication"] = _mutual_tls(account, result.get("MutualAuthentication", {}))
        others = [
            other.description for at, other in balancer.listeners.items() if at not in (port, current.get("Port"))
        ]
        count = sum(
            description.get("MutualAuthentication", {}).get("Mode") == "verify" for description in (result, *others)
        )
        account.check_quota(count, 2, "InvalidConfigurationRequest", "listeners that verify client certificates")
    return result


def _mutual_tls(account: Account, asked: Json) -> Json:
    mode = asked.get("Mode", "off")
    require(mode in ("off", "passthrough", "verify"), f"'{mode}' is not a mode of mutual authentication")
    if mode != "verify":
        # Upstream sends an empty ARN with these modes, so AWS must allow that.
        require(not asked.get("TrustStoreArn"), f"The mode {mode} takes no trust store")
        for option in ("IgnoreClientCertificateExpiry", "AdvertiseTrustStoreCaNames"):
            require(option not in asked, f"The mode {mode} takes no {option}")
        return {"Mode": mode}
    arn = asked.get("TrustStoreArn")
    require(arn, "The mode verify needs a trust store")
    require(arn in account.trust_stores, f"Trust store '{arn}' not found", "TrustStoreNotFound")
    defaults = {"IgnoreClientCertificateExpiry": False, "AdvertiseTrustStoreCaNames": "off"}
    return defaults | asked | {"TrustStoreAssociationStatus": "active"}


def _describe(listener: Listener) -> Json:
    return listener.description | {
        "ListenerArn": listener.arn,
        "LoadBalancerArn": listener.load_balancer.arn,
        "DefaultActions": actions.as_shown(listener.load_balancer, listener.rules[None].actions),
    }


def _check_not_targeted(listener: Listener) -> None:
    targeted = listener.description["Port"] in listener.load_balancer.target_of.values()
    require(not targeted, f"The port of '{listener.arn}' is in use by a target group of type alb", "ResourceInUse")


def remove(account: Account, listener: Listener) -> None:
    for rule in list(listener.rules.values()):
        rules.remove(account, rule)
    del account.listeners[listener.arn], listener.load_balancer.listeners[listener.description["Port"]]
    certificates.assign(account, listener, {}, [])
    account.bury("listener", listener.arn, listener.arn)


@operation("elbv2")
def create_listener(account: Account, params: Json) -> Json:
    balancer = account.load_balancer(params["LoadBalancerArn"])
    description = _settings(account, balancer, {}, params)
    does = actions.normalised(params["DefaultActions"])
    actions.check_fit(account, balancer, description, does)
    tags = tag_store.checked(params.get("Tags", []), "elbv2")
    port = description["Port"]
    if listener := balancer.listeners.get(port):
        same = (listener.description, listener.rules[None].actions) == (description, does)
        require(same, f"A listener already exists on port {port}, with other settings", "DuplicateListener")
        return {"Listeners": [_describe(listener)]}
    count = len(balancer.listeners) + 1
    account.check_quota(count, 50, "TooManyListeners", "listeners per load balancer", fixed=not balancer.is_application)
    digits = account.new_id("listener", (balancer.arn, port), 16)
    arn = f"{balancer.arn.replace(':loadbalancer/', ':listener/')}/{digits}"
    listener = account.listeners[arn] = balancer.listeners[port] = Listener(arn, balancer, {}, {})
    listener.created_at = account.now
    certificates.assign(account, listener, description, [])
    rules.add(account, listener, None, does, {})
    account.tags.add("listener", arn, tags)
    return {"Listeners": [_describe(listener)]}


@operation("elbv2")
def describe_listeners(account: Account, params: Json) -> Json:
    check_selectors(params, "LoadBalancerArn", "ListenerArns", required=True)
    named = [account.listener(arn) for arn in params.get("ListenerArns", [])]
    listeners = named or account.load_balancer(params["LoadBalancerArn"]).listeners.values()
    return {"Listeners": [_describe(listener) for listener in listeners]}


@operation("elbv2")
def modify_listener(account: Account, params: Json) -> Json:
    listener = account.listener(params["ListenerArn"])
    balancer, default, old = listener.load_balancer, listener.rules[None], listener.description
    new = _settings(account, balancer, old, params)
    if new["Port"] != old["Port"]:
        require(new["Port"] not in balancer.listeners, f"Port {new['Port']} has a listener", "DuplicateListener")
        _check_not_targeted(listener)
    does = default.actions
    if params.get("DefaultActions"):
        does = actions.normalised(params["DefaultActions"], default.actions)
    actions.check_fit(account, balancer, new, does, default)
    if (new["Protocol"], new["Port"]) != (old["Protocol"], old["Port"]):
        for rule in listener.rules.values():
            if rule is not default:
                actions.check_fit(account, balancer, new, rule.actions, rule)
        balancer.listeners[new["Port"]] = balancer.listeners.pop(old["Port"])
    certificates.assign(account, listener, new, listener.extra_certificates if "Certificates" in new else [])
    actions.assign(account, default, does)
    return {"Listeners": [_describe(listener)]}


@operation("elbv2")
def delete_listener(account: Account, params: Json) -> Json:
    listener = account.listener(params["ListenerArn"])
    _check_not_targeted(listener)
    remove(account, listener)
    return {}
