"""The nodes admit a load balancer's packets throughout a change of its security groups, its sources or its binding."""

import pytest

from pkg.k8s.bindings import BINDING
from tests.controller.safe.sites import OFFICE, WWW, after_each_write
from tests.harness.manifests import ingress, member, nlb
from tests.harness.simulation import Crash

EVERYBODY, IN_OFFICE = "0.0.0.0/0", {"inbound-cidrs": OFFICE}


def web(annotations, backend="red"):
    return ingress("web", {"/": backend}, host=WWW, annotations=annotations)


def own_group(world, name, source):
    """The user has opened the nodes to it."""
    group = world.sandbox.add_security_group(name=name)
    world.aws.admit(group, source, 80)
    world.aws.admit(world.sandbox.node_security_group, group, 8080, 9090)
    return group


def attached(world):
    return set(world.aws.balancer()["SecurityGroups"])


def admitted(world, port=8080):
    """The sources that the nodes admit to the port."""
    with world.sandbox.locked() as account:
        rules = account.security_groups[world.sandbox.node_security_group].rules
        return {rule.source for rule in rules if rule.ports and rule.ports[0] <= port <= rule.ports[1]}


def fail_node_rules(world):
    nodes = world.sandbox.node_security_group
    return world.aws.fail("AuthorizeSecurityGroupIngress", when=lambda call: call.params["GroupId"] == nodes)


@pytest.mark.parametrize("frozen", [False, True])
def test_old_targets_are_opened_to_the_new_group_so_that_the_old_one_can_go(world, frozen):
    old = own_group(world, "old", EVERYBODY)
    world.add_backend("blue", target_port=9090, healthy=False)
    world.deploy(member("web", {"/": "red"}, security_groups=old), member("other", {"/other": "red"}))
    reaches = after_each_write(world, lambda: bool(attached(world) & admitted(world)))
    others = [member("other", {"/other": "red"}, **{"lbc/paused": "true"})] if frozen else []
    if not frozen:
        world.cluster.remove("Ingress", "other")
    world.deploy(*others, member("web", {"/": "blue"}, **IN_OFFICE), seconds=10)
    assert old not in attached(world) and world.aws.route() == "red" and reaches == [True]
    world.add_backend("blue", target_port=9090)
    world.run(30)
    assert world.cluster.status("web")["applied"] and bool(attached(world) & admitted(world)) == frozen


@pytest.mark.parametrize(("source", "stays"), [(OFFICE, True), ("192.0.2.0/25", True), (EVERYBODY, False)])
def test_while_node_rules_fail_only_a_group_that_admits_no_strangers_stays_for_long(world, source, stays):
    old = own_group(world, "old", source)
    world.deploy(web({"security-groups": old}))
    allow = fail_node_rules(world)
    world.deploy(ingress("web", {"/": "red", "/admin": "red"}, host=WWW, annotations=IN_OFFICE), seconds=20)
    assert old in attached(world) and len(world.aws.rules(world.aws.listeners()[80])) == 2 + stays
    world.restart()
    world.run(15)
    assert (old in attached(world)) == stays
    allow()
    world.run(90)
    assert old not in attached(world) and world.cluster.status("web")["applied"]


@pytest.mark.parametrize("case", ["narrower", "wider", "unreadable"])
def test_without_node_rules_of_ours_a_harmless_group_stays_until_the_handover(world, case):
    old, new = (
        own_group(world, "old", EVERYBODY if case == "wider" else "192.0.2.0/25"),
        own_group(world, "new", OFFICE),
    )
    world.deploy(web({"security-groups": old}))
    world.add_backend("blue", healthy=False)
    if case == "unreadable":
        world.aws.fail("DescribeSecurityGroups", when=lambda call: old in str(call.params))
    world.deploy(web({"security-groups": new}, "blue"))
    assert (old in attached(world)) == (case == "narrower")
    assert any("no order" in record.get("risk", "") for record in world.records) == (case != "narrower")
    world.add_backend("blue")
    world.run(30)
    assert attached(world) == {new} and world.cluster.status("web")["applied"]


def test_node_rules_stay_until_the_load_balancer_has_its_users_group(world):
    world.deploy(web({}))
    reaches = after_each_write(world, lambda: bool(attached(world) & admitted(world)))
    allow = world.aws.fail("SetSecurityGroups")
    world.deploy(web({"security-groups": own_group(world, "new", EVERYBODY)}))
    allow()
    world.run(60)
    assert reaches == [True] and world.cluster.status("web")["applied"] and not world.aws.node_rules()


@pytest.mark.parametrize("check", [{}, {"healthcheck-port": "9090"}])
@pytest.mark.parametrize("recovers", [True, False])
def test_new_source_ranges_take_effect_once_the_nodes_admit_them(world, check, recovers):
    def sees_clients():
        (group,) = world.aws.groups()
        listed = world.aws.elb("DescribeTargetGroupAttributes", TargetGroupArn=group["TargetGroupArn"])["Attributes"]
        return {"Key": "preserve_client_ip.enabled", "Value": "true"} in listed

    bare = {"disable-nlb-sg": "true"} | check
    world.add_backend("red", service=nlb("red", annotations=bare))
    world.run(15)
    subnets = admitted(world)
    served = after_each_write(world, lambda: ({OFFICE} if sees_clients() else subnets) <= admitted(world))
    allow = fail_node_rules(world)
    world.add_backend("red", service=nlb("red", annotations=bare, loadBalancerSourceRanges=[OFFICE]))
    world.run(10)
    assert not sees_clients() and "node rules" in world.cluster.status("red", "Service")["message"]
    if recovers:
        allow()
    world.run(40)
    assert sees_clients() and (served == [True]) == recovers
    assert not recovers or admitted(world) == {OFFICE} | (set() if check else subnets)


@pytest.mark.parametrize("reads_fail", [False, True])
def test_a_leaders_death_between_a_binding_and_its_successor_closes_no_port(world, reads_fail):
    def die_once_it_has_gone():
        if not world.cluster.stored("TargetGroupBinding", deleted.name):
            world.cluster.after_write.remove(die_once_it_has_gone)
            raise Crash

    world.add_backend("blue", target_port=9090)
    world.deploy(web({}), ingress("other", {"/": "blue"}))
    rules = after_each_write(world, world.aws.node_rules)
    (deleted,) = world.cluster.caches[BINDING].find("service", "shop/red")
    world.cluster.remove("TargetGroupBinding", deleted.name)
    world.cluster.after_write.append(die_once_it_has_gone)
    allow = world.aws.fail("DescribeListeners", when=lambda call: reads_fail and not world.cluster.after_write)
    world.run(20)
    allow()
    world.run(60)
    assert not world.cluster.after_write and rules == [{(8080, 9090)}]
    world.cluster.remove("Ingress", "other")
    world.run(30)
    assert world.aws.node_rules() == {(8080, 8080)}


@pytest.mark.parametrize("move", [{}, {"group.name": "g"}])
def test_no_time_out_sends_requests_to_targets_that_lack_their_node_rule(world, move):
    def answer():
        shown = world.cluster.stored("Ingress", "web")["status"]["loadBalancer"]["ingress"][0]["hostname"]
        (balancer,) = (balancer for balancer in world.aws.balancers() if balancer["DNSName"].lower() == shown)
        return world.aws.route(host=WWW, balancer=balancer)

    world.deploy(web({}))
    world.add_backend("blue", target_port=9090)
    allow = fail_node_rules(world)
    world.deploy(web(move, "blue"), seconds=world.settings.switch_timeout + 60)
    assert answer() == "red"
    allow()
    world.run(400)
    assert answer() == "blue"


@pytest.mark.parametrize(
    ("new", "code", "stays"),
    [
        ("192.0.0.0/16", "AccessDenied", True),
        ("192.0.2.0/25", "Throttling", True),
        ("192.0.2.0/25", "AccessDenied", False),
    ],
)
def test_a_range_stays_on_the_nodes_while_its_successor_is_refused(world, new, code, stays):
    def deploy(source):
        world.add_backend(
            "red", service=nlb("red", annotations={"disable-nlb-sg": "true"}, loadBalancerSourceRanges=[source])
        )
        world.run(15)

    deploy(OFFICE)
    world.aws.fail("AuthorizeSecurityGroupIngress", code)
    deploy(new)
    assert (OFFICE in admitted(world)) == stays


def test_a_deleted_binding_outlasts_its_node_rule_under_a_new_leader(world):
    world.deploy(ingress(paths={"/": "red"}))
    bindings = world.cluster.caches[BINDING]
    world.cluster.remove("Ingress", "web")
    world.cluster.remove("TargetGroupBinding", bindings.all()[0].name)
    world.restart()
    allow = world.aws.fail("DescribeListeners")
    states = set()
    world.cluster.after_write.append(lambda: states.add((bool(len(bindings)), bool(world.aws.node_rules()))))
    world.run(5)
    allow()
    world.run(60)
    assert (False, True) not in states and not world.leftovers()
