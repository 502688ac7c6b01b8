"""Listeners, their certificates and their rules."""

import pytest

from tests.pkg.sandbox.conftest import NOT_FOUND, forward, refused

OIDC = {
    "ClientId": "id",
    **dict.fromkeys(("Issuer", "AuthorizationEndpoint", "TokenEndpoint", "UserInfoEndpoint"), "https://idp.test"),
}


def signing_in(**config):
    first = {"Type": "authenticate-oidc", "Order": 1, "AuthenticateOidcConfig": OIDC | config}
    return [first, NOT_FOUND[0] | {"Order": 2}]


def redirect(**config):
    return [{"Type": "redirect", "RedirectConfig": {"StatusCode": "HTTP_301", **config}}]


def hosts(**config):
    return [{"Field": "host-header", "HostHeaderConfig": config}]


def described(elb, rule):
    return elb.describe_rules(RuleArns=[rule])["Rules"][0]


def test_a_port_has_one_listener(make):
    assert make.listener() == make.listener()
    with refused("DuplicateListener"):
        make.secure_listener(Port=80)


@pytest.mark.parametrize("protocol", ["TCP", "UDP", "TCP_UDP", "QUIC", "TCP_QUIC"])
def test_a_network_listener_needs_a_group_of_its_protocol(make, protocol):
    balancer = make.balancer(Type="network")
    with refused("IncompatibleProtocols"):
        make.listener(balancer, forward(make.group("other", Protocol="TLS")), Protocol=protocol)
    assert make.listener(balancer, forward(make.group(Protocol=protocol)), Protocol=protocol)


def test_a_group_belongs_to_one_load_balancer_while_it_is_named(elb, make):
    group = make.group()
    rule = make.rule(make.listener(), Actions=forward(group))
    with refused("TargetGroupAssociationLimit"):
        make.listener(make.balancer("other"), forward(group))
    with refused("ResourceInUse"):
        elb.delete_target_group(TargetGroupArn=group)
    elb.modify_rule(RuleArn=rule, Actions=NOT_FOUND)
    assert make.listener(make.balancer("other"), forward(group))


def test_the_default_certificate_is_apart_from_the_sni_list(sandbox, elb, make):
    with refused("ValidationError", "certificate"):
        make.listener(Protocol="HTTPS")
    listener = make.secure_listener()
    extra, new = ([{"CertificateArn": sandbox.add_certificate(name)}] for name in ("a.test", "b.test"))
    for _ in range(2):
        elb.add_listener_certificates(ListenerArn=listener, Certificates=extra)
    [modified] = elb.modify_listener(ListenerArn=listener, Certificates=new)["Listeners"]
    assert modified["Certificates"] == new
    assert (modified["SslPolicy"], modified["MutualAuthentication"]) == ("ELBSecurityPolicy-2016-08", {"Mode": "off"})
    listed = elb.describe_listener_certificates(ListenerArn=listener)["Certificates"]
    assert listed == [new[0] | {"IsDefault": True}, extra[0] | {"IsDefault": False}]
    with refused("OperationNotPermitted"):
        elb.remove_listener_certificates(ListenerArn=listener, Certificates=new)
    assert "SslPolicy" not in elb.modify_listener(ListenerArn=listener, Protocol="HTTP")["Listeners"][0]
    assert elb.describe_listener_certificates(ListenerArn=listener)["Certificates"] == []


def test_omitted_settings_stay_until_they_are_cleared(sandbox, elb, make):
    store = sandbox.add_trust_store("clients")
    assert elb.describe_trust_stores(Names=["clients"])["TrustStores"][0]["TrustStoreArn"] == store
    https = make.secure_listener(MutualAuthentication={"Mode": "verify", "TrustStoreArn": store})
    assert (
        elb.modify_listener(ListenerArn=https, Port=8443)["Listeners"][0]["MutualAuthentication"]["TrustStoreArn"]
        == store
    )
    actions = forward(make.group(Protocol="TCP"))
    tls = make.secure_listener(make.balancer("net", Type="network"), actions, Protocol="TLS", AlpnPolicy=["HTTP2Only"])
    assert elb.modify_listener(ListenerArn=tls, Protocol="TLS", AlpnPolicy=[])["Listeners"][0]["AlpnPolicy"] == [
        "HTTP2Only"
    ]
    assert "AlpnPolicy" not in elb.modify_listener(ListenerArn=tls, AlpnPolicy=["None"])["Listeners"][0]


def test_listener_attributes_depend_on_the_protocol(elb, make):
    listener, header = make.listener(), {"Key": "routing.http.response.server.enabled", "Value": "false"}
    elb.modify_listener_attributes(ListenerArn=listener, Attributes=[header])
    assert header in elb.describe_listener_attributes(ListenerArn=listener)["Attributes"]
    with refused("ValidationError"):
        elb.modify_listener_attributes(
            ListenerArn=listener, Attributes=[{"Key": "tcp.idle_timeout.seconds", "Value": "60"}]
        )


def test_rules_are_described_as_aws_normalises_them(elb, make):
    listener, group = make.listener(), make.group()
    rule = described(elb, make.rule(listener, Conditions=hosts(RegexValues=["^a"]), Actions=forward(group)))
    assert rule["Conditions"] == [hosts(RegexValues=["^a"])[0] | {"RegexValues": ["^a"]}]
    weights = {
        "TargetGroups": [{"TargetGroupArn": group, "Weight": 1}],
        "TargetGroupStickinessConfig": {"Enabled": False},
    }
    assert rule["Actions"] == [{"Type": "forward", "TargetGroupArn": group, "ForwardConfig": weights}]
    with refused("ValidationError"):
        elb.modify_rule(RuleArn=rule["RuleArn"], Conditions=rule["Conditions"])
    [action] = described(elb, make.rule(listener, 2, Actions=redirect(Protocol="HTTPS")))["Actions"]
    assert action["RedirectConfig"]["Path"] == "/#{path}"


@pytest.mark.parametrize(
    ("params", "code"),
    [
        ({"Conditions": []}, "ValidationError"),
        ({"Conditions": hosts(Values=["localhost"])}, "ValidationError"),
        ({"Conditions": hosts(Values=["a" * 124 + ".test"])}, "ValidationError"),
        ({"Conditions": hosts(Values=[f"{name}.test" for name in "abcdef"])}, "ValidationError"),
        ({"Conditions": hosts(Values=["*a*b*c*d*e*.test"])}, "ValidationError"),
        ({"Conditions": hosts(Values=["a.test"]) * 2}, "ValidationError"),
        ({"Conditions": hosts(RegexValues=["(?!a)"])}, "ValidationError"),
        ({"Conditions": [{"Field": "source-ip", "SourceIpConfig": {"Values": ["10.0.0.1"]}}]}, "ValidationError"),
        ({"priority": 50001}, "ValidationError"),
        ({"Actions": redirect(Port="80")}, "InvalidLoadBalancerAction"),
        ({"Actions": signing_in(ClientSecret="s")}, "InvalidLoadBalancerAction"),
        ({"Actions": NOT_FOUND * 2}, "ValidationError"),
        ({"Actions": forward("missing")}, "TargetGroupNotFound"),
    ],
)
def test_invalid_rules(make, params, code):
    listener = make.listener()
    with refused(code):
        make.rule(listener, **params)


def test_the_client_secret_is_never_described(elb, make):
    listener = make.secure_listener()
    with refused("InvalidLoadBalancerAction"):
        make.rule(listener, Actions=signing_in(UseExistingClientSecret=True))
    rule = make.rule(listener, Actions=signing_in(ClientSecret="hush"))
    config = described(elb, rule)["Actions"][0]["AuthenticateOidcConfig"]
    assert "ClientSecret" not in config
    assert config["Scope"] == "openid"
    assert elb.modify_rule(RuleArn=rule, Actions=signing_in(UseExistingClientSecret=True))["Rules"]


def test_jwt_validation_and_transforms_round_trip(elb, make):
    jwt = {"JwksEndpoint": "https://idp.test/keys", "Issuer": "https://idp.test"}
    actions = [{"Type": "jwt-validation", "Order": 1, "JwtValidationConfig": jwt}, NOT_FOUND[0] | {"Order": 2}]
    transforms = [{"Type": "url-rewrite", "UrlRewriteConfig": {"Rewrites": [{"Regex": "^/a(.*)", "Replace": "/$1"}]}}]
    rule = make.rule(make.secure_listener(), Actions=actions, Transforms=transforms)
    elb.modify_rule(RuleArn=rule, Transforms=[])
    assert described(elb, rule).items() >= {"Actions": actions, "Transforms": transforms}.items()
    assert elb.modify_rule(RuleArn=rule, ResetTransforms=True)["Rules"][0]["Transforms"] == []


def test_priorities_are_judged_by_the_final_order(elb, make):
    listener = make.listener()
    first, second = make.rule(listener, 1), make.rule(listener, 2)
    with refused("PriorityInUse"):
        make.rule(listener, 1)
    with refused("PriorityInUse"):
        elb.set_rule_priorities(RulePriorities=[{"RuleArn": first, "Priority": 2}])
    elb.set_rule_priorities(RulePriorities=[{"RuleArn": first, "Priority": 2}, {"RuleArn": second, "Priority": 1}])
    *rules, default = elb.describe_rules(ListenerArn=listener)["Rules"]
    assert [rule["RuleArn"] for rule in rules] == [second, first]
    assert default["Priority"] == "default"
    with refused("OperationNotPermitted"):
        elb.delete_rule(RuleArn=default["RuleArn"])


def test_the_rule_quota_can_be_lifted_but_not_the_limit_on_groups(sandbox, make):
    listener = make.listener()
    for priority in range(1, 101):
        rule = {
            "Priority": priority,
            "Conditions": hosts(Values=["a.test"]),
            "Actions": forward(sandbox.add_target_group()),
        }
        sandbox.call("elbv2", "CreateRule", ListenerArn=listener, **rule)
    with refused("TooManyRules"):
        make.rule(listener, 101)
    sandbox.quotas = False
    make.rule(listener, 101)
    with refused("TooManyUniqueTargetGroupsPerLoadBalancer"):
        make.rule(listener, 102, Actions=forward(make.group()))
