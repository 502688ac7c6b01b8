"""Rules with more values than AWS allows."""

import pytest
from hypothesis import assume, given, seed, settings
from hypothesis import strategies as st

from pkg.building.splitting import split, value_count
from pkg.model.probes import differences
from pkg.model.problems import ConfigError
from pkg.model.routing import HEADER, HOST, METHOD, PATH, QUERY, SOURCE_IP, Condition, QueryPair, Rule, text_response
from pkg.model.stack import MAIN_BALANCER, Listener, LoadBalancer, Stack, StackId
from pkg.model.traffic import TrafficModel
from tests.harness.manifests import gateway, gateway_class, ingress, route
from tests.harness.simulation import Simulation


def some(*values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=4, unique=True).map(tuple)


CONDITIONS = st.lists(
    st.one_of(
        some("a.example.com", "*.example.com", "b.*.org", "c.example.org").map(lambda v: Condition(HOST, v)),
        some("/", "/a/*", "/*/b/*", "/c?", "/d").map(lambda v: Condition(PATH, v)),
        some("GET", "PUT", "POST").map(lambda v: Condition(METHOD, v)),
        some("10.0.0.0/8", "10.1.0.0/16", "192.0.2.0/24").map(lambda v: Condition(SOURCE_IP, v)),
        some("x", "y*", "z").map(lambda v: Condition(HEADER, v, header_name="Mood")),
        some("1", "2").map(lambda v: Condition(QUERY, pairs=tuple(QueryPair(one, "k") for one in v))),
    ),
    min_size=1,
    max_size=3,
    unique_by=lambda condition: condition.field,
).map(tuple)


def model(*rules):
    listener = Listener(
        "80", 80, "HTTP", (text_response("404"),), tuple(Rule(c, (text_response("200"),)) for c in rules)
    )
    balancer = LoadBalancer(MAIN_BALANCER, "lb", "application", "internal", "ipv4", (), listeners=(listener,))
    return TrafficModel(Stack(StackId("", ""), (balancer,)))


@seed(1)
@settings(max_examples=150, deadline=None, database=None)
@given(CONDITIONS)
def test_the_pieces_fit_and_answer_every_request_as_the_whole(conditions):
    pieces = split(conditions)
    assume(len(pieces) > 1)
    assert all(sum(map(value_count, piece)) <= 5 and str(piece).count("*") <= 5 for piece in pieces)
    assert list(differences(model(conditions), model(*pieces))) == []
    assert list(differences(model(conditions), model(*pieces[1:]))) or any(
        "*" in str(c) or "/8" in str(c) for c in conditions
    )


@pytest.mark.parametrize(
    ("conditions", "words"),
    [
        ([Condition(HOST, tuple(f"h{n}.example" for n in range(501)))], "more than 100 rules"),
        ([Condition(field, tuple(map(str, range(30)))) for field in (HOST, PATH)], "more than 100 rules"),
        ([Condition(HEADER, ("x",), header_name=f"h{n}") for n in range(6)], "6 conditions"),
        ([Condition(PATH, ("/*/*/*/*/*/*",))], "wildcards"),
    ],
)
def test_what_no_cut_can_mend_is_refused(conditions, words):
    with pytest.raises(ConfigError, match=words):
        split(tuple(conditions))


def test_an_ingress_with_eight_hosts(world):
    hosts = [f"h{n}.example.com" for n in range(8)]
    condition = {"field": "host-header", "hostHeaderConfig": {"values": hosts}}
    world.deploy(ingress(paths={"/": "red"}, annotations={"conditions.red": [condition]}))
    assert [world.aws.route(host=host) for host in (*hosts, "other.example.com")] == ["red"] * 8 + [404]
    assert len(world.aws.rules(world.aws.listeners()[80])) == 3


def test_a_route_with_six_values():
    world = Simulation(default_target_type="ip")
    world.add_backend("red")
    headers = [{"name": name, "value": "1"} for name in "abc"]
    rule = {"matches": [{"path": {"value": "/a"}, "headers": headers}], "backendRefs": [{"name": "red", "port": 80}]}
    world.deploy(gateway_class(), gateway(), route("r", {}, rules=[rule], hostnames=["a.example.com"]))
    assert len(world.aws.rules(world.aws.listeners()[80])) == 3
