"""An object is `Applied` only when AWS has what it asks for, and is told of what it cannot have."""

from dataclasses import replace

import pytest

from pkg.k8s.bindings import BINDING
from pkg.k8s.core import CONFIG_MAP
from tests.harness.manifests import backend, custom, gateway, gateway_class, ingress, member, route

BUSY = [{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "503"}}]


@pytest.fixture(autouse=True)
def backends(world):
    for name in ("red", "green"):
        world.add_backend(name)


def calls_of(world, act):
    first = len(world.sandbox.calls)
    act()
    world.run(40)
    return [call.operation for call in world.sandbox.calls[first:]]


def group_settings(service, **settings):
    target = {"name": service}
    return custom(
        "TargetGroupConfiguration",
        service,
        targetReference=target,
        defaultConfiguration={"targetType": "ip"} | settings,
    )


def programmed(world):
    conditions = world.cluster.stored("Gateway", "gw")["status"]["conditions"]
    return next(condition["status"] for condition in conditions if condition["type"] == "Programmed")


@pytest.mark.parametrize("drift", ["ModifyRule", "DeleteRule"])
@pytest.mark.parametrize("kind", ["Ingress", "HTTPRoute"])
def test_an_edit_repairs_what_was_changed_in_the_console(world, kind, drift):
    make = ingress if kind == "Ingress" else route
    others = [] if kind == "Ingress" else [gateway_class(), gateway(), group_settings("red")]
    world.deploy(*others, make("web", {"/a": "red"}), seconds=60)
    served, listener = world.aws.route("/a"), world.aws.listeners()[80]
    rule = {"RuleArn": world.aws.rules(listener)[0]["RuleArn"]}
    world.aws.elb(drift, **rule, **({"Actions": BUSY} if drift == "ModifyRule" else {}))
    world.deploy(make("web", {"/a": "red", "/b": "red"}))
    assert world.aws.route("/a") == served


def test_an_edit_costs_few_calls_however_many_rules_there_are(world):
    paths = {f"/p{number}": "red" for number in range(45)}
    world.deploy(ingress(paths=paths), seconds=60)
    calls = calls_of(world, lambda: world.cluster.apply(ingress(paths=paths | {"/z": "red"})))
    assert "CreateRule" in calls and "DescribeTags" not in calls and len(calls) <= 4


@pytest.mark.parametrize("certificates", [1, 2])
def test_an_edit_reads_only_the_lists_of_certificates_that_can_have_lost_one(world, certificates):
    arns = [world.sandbox.add_certificate(f"{number}.example.com") for number in range(certificates)]
    secure = {"listen-ports": [{"HTTPS": port} for port in (443, 444, 445)], "certificate-arn": ",".join(arns)}
    world.deploy(ingress(paths={"/": "red"}, annotations=secure), seconds=60)
    for arn in arns[1:]:
        listener = world.aws.listeners()[443]["ListenerArn"]
        world.aws.elb("RemoveListenerCertificates", ListenerArn=listener, Certificates=[{"CertificateArn": arn}])
    edited = ingress(paths={"/": "red"}, annotations=secure | {"healthcheck-path": "/up"})
    calls = calls_of(world, lambda: world.cluster.apply(edited))
    assert "AddListenerCertificates" in calls if arns[1:] else len(calls) == 5


def test_an_edit_does_not_forget_that_a_gateways_certificate_is_also_in_its_list(world):
    world.sandbox.add_certificate("a.example.com")
    secure = gateway({"protocol": "HTTPS", "port": 443, "hostname": "a.example.com"})
    world.deploy(gateway_class(), secure, group_settings("red"), route("web", {"/a": "red"}), seconds=60)
    calls = calls_of(world, lambda: world.cluster.apply(route("web", {"/a": "red", "/b": "red"})))
    assert "CreateRule" in calls and not [call for call in calls if "ListenerCertificates" in call]


@pytest.mark.parametrize("how", ["at once", "while nobody leads", "after an audit"])
def test_a_group_that_stops_being_multi_cluster_loses_its_ledger(world, how):
    world.deploy(ingress(paths={"/": "red"}, annotations={"multi-cluster-target-group": "true"}))
    (ledger,) = (key for key in world.cluster.keys(CONFIG_MAP) if "aws-lbc-targets" in key)
    if how == "while nobody leads":
        (binding,) = world.cluster.caches[BINDING].all()
        world.cluster.patch(BINDING, binding.object_name, {"spec": {"multiClusterTargetGroup": False}})
        world.restart()
    world.cluster.apply(ingress(paths={"/": "red"}))
    if how == "after an audit":
        world.audit()
    world.run(15)
    assert ledger not in world.cluster.keys(CONFIG_MAP)


def test_our_own_finalizer_is_no_edit(world):
    calls = calls_of(world, lambda: world.cluster.apply(ingress(paths={"/": "red"})))
    assert "CreateRule" in calls and "DescribeRules" not in calls


def test_a_change_of_pods_reads_no_routing(world):
    world.deploy(ingress(paths={"/": "red"}), seconds=60)
    world.cluster.remove("EndpointSlice", "red")
    world.run(60)
    calls = calls_of(world, lambda: world.add_backend("red"))
    assert "RegisterTargets" in calls and not {"DescribeListeners", "DescribeRules"} & set(calls)


def test_a_gateway_is_not_programmed_while_a_switch_waits(world):
    world.deploy(gateway_class(), gateway(), group_settings("red"), group_settings("green"), route("web", {"/": "red"}))
    assert programmed(world) == "True"
    world.add_backend("green", healthy=False)
    world.deploy(route("web", {"/": "green"}))
    assert programmed(world) == "False"
    # An NLB's Gateway in front of this one finds it by that.
    cached = world.cluster.caches[world.cluster.kinds["Gateway"]].get("shop/gw")
    assert cached.balancer_arn == world.aws.balancer()["LoadBalancerArn"]
    world.add_backend("green")
    world.run(30)
    assert programmed(world) == "True"


@pytest.mark.parametrize("edit", [{"protocolVersion": "HTTP1", "protocol": "HTTPS"}, {"targetGroupName": "other"}])
def test_a_target_group_name_that_cannot_be_had_draws_a_warning(world, edit):
    world.deploy(gateway_class(), gateway(), group_settings("red", targetGroupName="fixed"), route("web", {"/": "red"}))
    assert not world.cluster.warnings("gw") and not world.cluster.warnings("web")
    world.deploy(group_settings("red", **{"targetGroupName": "fixed"} | edit), seconds=60)
    assert any("cannot be renamed" in warning for warning in world.cluster.warnings("web"))


def test_a_subnet_with_no_ipv6_range_is_named(world):
    world.deploy(ingress(paths={"/": "red"}))
    subnet = world.aws.balancer()["AvailabilityZones"][0]["SubnetId"]
    with world.sandbox.locked() as account:
        account.subnets[subnet] = replace(account.subnets[subnet], ipv6_cidr=None)
    world.restart()
    writes = len(world.writes())
    world.deploy(ingress(paths={"/": "red"}, annotations={"ip-address-type": "dualstack"}))
    assert f"{subnet} has no IPv6 range" in world.cluster.status("web")["message"]
    assert len(world.writes()) == writes


@pytest.mark.parametrize("groups", ["xy", "xyz"])
@pytest.mark.parametrize("has_hosts", [False, True])
def test_members_with_default_backends_can_trade_groups(world, groups, has_hosts):
    defaults = dict(zip("abc"[: len(groups)], ("green", "blue", "red"), strict=False))

    def members(places):
        for name, group in zip(defaults, places, strict=True):
            annotations = {"group.name": group, "lbc/keep-old-rules-for": "20s" if name == "a" else "60s"}
            host, default = has_hosts and f"{name}.example.com", backend(defaults[name])
            yield ingress(name, {f"/{name}": "red"}, host=host, annotations=annotations, defaultBackend=default)

    def balancer_of(name):
        shown = world.cluster.stored("Ingress", name)["status"]["loadBalancer"]["ingress"][0]["hostname"]
        return next(balancer for balancer in world.aws.balancers() if balancer["DNSName"].lower() == shown)

    def unmatched(name, balancer):
        return world.aws.route("/none", f"{name}.example.com", balancer=balancer)

    world.deploy(*members(groups))
    old = {name: balancer_of(name) for name in defaults}
    world.deploy(*members(groups[1:] + groups[0]))
    for name, default in defaults.items():
        assert balancer_of(name) != old[name] and unmatched(name, balancer_of(name)) == default
        assert (unmatched(name, old[name]) == default) == has_hosts
    world.run(200)
    names = list(defaults)
    assert all(world.aws.route("/none", balancer=balancer_of(name)) == defaults[name] for name in names)
    assert all(len(world.aws.rules(world.aws.listeners(balancer_of(name))[80])) == 2 for name in names)
    assert {world.cluster.status(name)["reason"] for name in names} == {"Applied"}
    assert all(len(world.cluster.stored("Ingress", name)["metadata"]["finalizers"]) == 1 for name in names)
    warnings = [warning for name in names for warning in world.cluster.warnings(name)]
    assert bool(warnings) != has_hosts and all("names no host" in warning for warning in warnings)


@pytest.mark.parametrize("has_deployed", [False, True])
@pytest.mark.parametrize("how", ["deleted", "moved"])
def test_a_members_target_group_goes_with_it_beside_a_broken_one(world, has_deployed, how):
    world.deploy(member("a", {"/a": "red"}))
    its_own = {group["TargetGroupArn"] for group in world.aws.groups()}
    if has_deployed:
        world.deploy(member("b", {"/b": "green"}))
    world.deploy(member("b", {"/b": "green"}, healthcheck_interval_seconds="soon"))
    if how == "deleted":
        world.cluster.remove("Ingress", "a")
    else:
        world.cluster.apply(member("a", {"/a": "red"}, group="h"))
    world.run(90)
    assert its_own.isdisjoint(group["TargetGroupArn"] for group in world.aws.groups())
