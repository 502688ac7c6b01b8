"""Whatever one tenant writes in its own namespace, short of joining a group, the other's stack is unchanged."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness import manifests as m
from tests.harness.simulation import Simulation

# Joined with a hyphen or cut to eight letters, the names of these two run together.
VICTIM, OTHER = "team-shopping", "team-shopping-a"
STACK_TAGS = {"elbv2.k8s.aws/cluster": "demo", "ingress.k8s.aws/stack": "theirs", "ingress.k8s.aws/resource": "x"}


def victims_objects():
    chosen = {"load-balancer-name": "chosen"}
    objects = [m.member("a-web", {"/": "web"}, "theirs"), m.ingress("alone", annotations=chosen), m.gateway()]
    return m.placed(VICTIM, *objects, m.route("a-web", {"/": "web"}))


def attempts(facts):
    """Each list holds objects that reach for something of the victim's."""
    tags = ",".join(f"{key}={value}" for key, value in STACK_TAGS.items())
    steal = {"type": "forward", "targetGroupARN": facts["group"]}
    by_name = {"type": "forward", "targetGroupName": facts["group name"]}
    finalizer = m.ingress("holder")
    finalizer["metadata"]["finalizers"] = ["group.ingress.k8s.aws/theirs"]
    broken_holder = m.ingress("broken-holder", ingressClassName="missing")
    broken_holder["metadata"]["finalizers"] = ["group.ingress.k8s.aws/theirs"]
    own = {"parametersRef": {"group": "gateway.k8s.aws", "kind": "LoadBalancerConfiguration", "name": "own"}}
    labels = {"labels": {"ingress.k8s.aws/stack": "theirs"}, "annotations": {"lbc/stack": "ingress.k8s.aws:theirs"}}
    named = {"targetGroupName": facts["group name"], "tags": STACK_TAGS, "targetType": "ip"}
    return [
        [m.ingress("web"), m.ingress("alone"), m.ingress("a-web")],
        [m.ingress("namesake", annotations={"load-balancer-name": "chosen"})],
        [m.ingress("squatter", annotations={"load-balancer-name": facts["balancer name"]})],
        [m.nlb("edge", annotations={"name": facts["balancer name"], "additional-resource-tags": tags})],
        [m.ingress("tagged", annotations={"tags": tags})],
        [m.ingress("thief", {"/": ("x", "use-annotation")}, annotations={"actions.x": steal})],
        [m.ingress("by-name", {"/": ("x", "use-annotation")}, annotations={"actions.x": by_name})],
        [m.member("near", {"/": "web"}, "their.s"), m.member("nearer", {"/": "web"}, "their-s")],
        [finalizer],
        [broken_holder],
        [m.route("guest", {"/": "web", "/in": "web"}, parent={"namespace": VICTIM})],
        [m.custom("ListenerSet", "guest", parentRef={"name": "gw", "namespace": VICTIM}, listeners=[])],
        [m.gateway(infrastructure=labels), m.route("web", {"/": "web"})],
        [m.gateway(), m.route("far", {"/": {"name": "web", "namespace": VICTIM, "port": 80}})],
        [m.gateway(), m.route("named", {"/": {"name": facts["group name"], "kind": "TargetGroupName"}})],
        [
            m.custom("LoadBalancerConfiguration", "own", loadBalancerName=facts["balancer name"], tags=STACK_TAGS),
            m.custom("TargetGroupConfiguration", "web", targetReference={"name": "web"}, defaultConfiguration=named),
            m.gateway(infrastructure=own),
            m.route("web", {"/": "web"}),
        ],
    ]


def two_tenants():
    world = Simulation(default_target_type="ip")
    world.cluster.apply(m.gateway_class())
    for namespace in (VICTIM, OTHER):
        world.add_backend("web", namespace)
    return world


def facts_of(world):
    group = next(one for one in world.aws.groups() if "theirs" in world.aws.tags(one["TargetGroupArn"]).values())
    (balancer,) = (one for one in world.aws.balancers() if one["LoadBalancerArn"] in group["LoadBalancerArns"])
    names = {"group name": group["TargetGroupName"], "balancer name": balancer["LoadBalancerName"]}
    return names | {"group": group["TargetGroupArn"]}


def statuses(world):
    stored = (world.cluster.stored(obj["kind"], obj["metadata"]["name"], VICTIM) for obj in victims_objects())
    return [(obj["status"], obj["metadata"]["annotations"]) for obj in stored]


STEPS = st.lists(st.tuples(st.integers(0, 15), st.sampled_from(["apply", "apply", "delete", "restart"])), max_size=8)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(steps=STEPS)
def test_a_deployed_stack_is_never_written_to(steps):
    world = two_tenants()
    world.deploy(*victims_objects())
    with world.sandbox.locked() as account:
        theirs = [*account.load_balancers, *account.target_groups, *account.listeners, *account.rules]
        theirs += [key for key in account.security_groups if "ingress.k8s.aws/stack" in account.tags.of(key)]
    choices, before, written = attempts(facts_of(world)), statuses(world), len(world.writes())
    for index, verb in steps:
        objects = m.placed(OTHER, *choices[index])
        world.deploy(*objects, seconds=1)
        for obj in objects if verb == "delete" else ():
            world.cluster.remove(obj["kind"], obj["metadata"]["name"], OTHER)
        if verb == "restart":
            world.restart()
        world.run(12)
    assert [call for call in world.writes()[written:] if any(arn in str(call.params) for arn in theirs)] == []
    assert statuses(world) == before
    warned = [event for event in world.cluster.events if event["type"] == "Warning"]
    assert VICTIM not in [event["involvedObject"]["namespace"] for event in warned]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(chosen=st.sets(st.integers(0, 15).filter(lambda index: index != 1), min_size=1, max_size=6))
def test_coming_first_takes_nothing_but_a_chosen_name(chosen):
    rehearsal, world = two_tenants(), two_tenants()
    rehearsal.deploy(*victims_objects())
    choices = attempts(facts_of(rehearsal))
    world.deploy(*(obj for index in sorted(chosen) for obj in m.placed(OTHER, *choices[index])))
    world.deploy(*victims_objects(), seconds=70)
    shown = str(statuses(world))
    balancers = [balancer for balancer in world.aws.balancers() if balancer["DNSName"] in shown]
    assert len(balancers) == 3
    for balancer in balancers:
        (group,) = world.aws.action("/in", balancer=balancer)["ForwardConfig"]["TargetGroups"]
        assert world.aws.targets(group["TargetGroupArn"]) == rehearsal.aws.targets()
