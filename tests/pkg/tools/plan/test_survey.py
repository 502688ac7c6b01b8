"""A stack is spared its deployment only if nothing that it depends on changes, and nothing depends on it."""

import pytest

from tests.harness.cli import change
from tests.harness.manifests import (
    binding,
    class_params,
    custom,
    deployment,
    ingress,
    ingress_class,
    member,
    service,
)
from tests.pkg.tools.plan.test_requests import APP, GROUP, NEXT, TLS, web

# Of these, the smaller is deployed so that the shared backend group exists.
SMALL = [service("small"), ingress("small", {"/": "small"})]
PATHS = {"/a": "web", "/b": "web"}
OURS = web(paths=PATHS)
EDITED = [*NEXT, ingress("next", {"/": "next"})]
PROVIDER = dict.fromkeys(("issuer", "authorizationEndpoint", "tokenEndpoint", "userInfoEndpoint"), "https://id.test")
BY_SECRET = web(TLS | {"auth-type": "oidc", "auth-idp-oidc": PROVIDER | {"secretName": "id"}}, paths=PATHS)
TO_GROUP = {"actions.out": {"type": "forward", "targetGroupARN": GROUP}}
FORWARDING = web(TO_GROUP, paths=PATHS | {"/c": ("out", "use-annotation")})
ACCELERATOR = custom(
    "GlobalAccelerator", "a", listeners=[{"endpointGroups": [{"endpoints": [{"type": "Ingress", "name": "web"}]}]}]
)


def secret(client):
    return {"kind": "Secret", "metadata": {"name": "id"}, "stringData": {"clientID": client, "clientSecret": "s"}}


def with_params(**spec):
    return [*OURS, ingress_class(params="p"), class_params("p", **spec)]


def named(name):
    return {"load-balancer-name": name}


CASES = {
    "another stack changes": (OURS, [*OURS, *EDITED], True),
    "its image changes": (OURS, [service(), deployment(image="next"), OURS[-1]], True),
    "its replicas change": (OURS, [service(), deployment(replicas=0), OURS[-1]], False),
    "its Service goes": (OURS, OURS[1:], False),
    "its class's parameters change": (with_params(), with_params(inboundCIDRs=["10.0.0.0/8"]), False),
    "its Secret changes": ([*BY_SECRET, secret("a")], [*BY_SECRET, secret("b")], False),
    "its Secret stays": ([*BY_SECRET, secret("a")], [*BY_SECRET, secret("a")], True),
    "an accelerator comes": (OURS, [*OURS, ACCELERATOR], False),
    "its outside group's binding goes": ([*FORWARDING, binding(GROUP)], FORWARDING, False),
    "another takes its name": (
        web(named("a"), paths=PATHS),
        [*web(named("a"), paths=PATHS), ingress("other", annotations=named("a"))],
        False,
    ),
}


@pytest.mark.parametrize(("old", "new", "is_spared"), CASES.values(), ids=CASES)
def test_which_stack_is_spared(old, new, is_spared):
    plan = change([*SMALL, *old], [*SMALL, *new], "--feature-gates=GlobalAcceleratorController=true")
    (stack,) = (stack for stack in plan["stacks"] if stack["name"] == "Ingress default/web")
    assert stack["unchanged"] == is_spared and stack["loadBalancers"][0]["listeners"][0]["rules"]
    assert not is_spared or all(row["stack"] != stack["name"] for row in (*plan["changes"], *plan["requests"]))
    assert all(row["name"] != "shared by all load balancers" for row in plan["changes"])


def test_a_breach_that_serves_already_fails_no_other_change():
    unguarded = [
        *APP,
        member("a", PATHS, inbound_cidrs="10.0.0.0/8"),
        member("b", {"/c": "web"}, security_groups="sg-1"),
    ]
    plan = change([*SMALL, *unguarded], [*SMALL, *unguarded, *EDITED], "--fail-on=exposure")
    assert plan["exit"] == 0 and any("already serves" in problem["problem"] for problem in plan["problems"])


def test_pods_that_are_kept_elsewhere_count_if_only_a_spared_stack_has_used_them():
    old = [*SMALL, *NEXT, service(), ingress(paths=PATHS)]
    plan = change([*old, EDITED[-1]], [*old, ingress("next", {"/": "web"})], "--fail-on=destructive")
    assert plan["exit"] == 0 and any(stack["unchanged"] for stack in plan["stacks"] if stack["name"].endswith("/web"))


def test_a_spared_ingress_is_no_new_use_of_a_forbidden_annotation():
    grouped = [*APP, member("a", PATHS), ingress_class(params="p"), class_params("p", group={"name": "all"})]
    plan = change(grouped, grouped, "--disable-ingress-group-name-annotation", "--fail-on=changes")
    assert plan["exit"] == 0 and plan["stacks"][0]["unchanged"]
