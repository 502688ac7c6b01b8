"""What one namespace borrows from another: it needs leave, and goes when that is taken back."""

import pytest

from pkg.k8s.bindings import BINDING
from pkg.k8s.gateway import GROUP, REFERENCE_GRANT
from tests.harness.manifests import (
    accelerator,
    binding,
    class_params,
    custom,
    gateway,
    gateway_class,
    ingress,
    ingress_class,
    nlb,
    placed,
    route,
    tls_secret,
)
from tests.harness.simulation import Crash, Simulation

LENDER, HOST = "bank", "bank.example.com"
HTTPS = {"listen-ports": [{"HTTPS": 443}]}
PAUSED = {"lbc/paused": "true"}
BROKEN = {"lbc/retain": "perhaps"}
FEATURES = {"EnableCertificateManagement": True, "GlobalAcceleratorController": True}


@pytest.fixture
def world():
    world = Simulation(import_tls_secrets=True, feature_gates=FEATURES, default_target_type="ip")
    world.sandbox.add_zone("example.com")
    world.add_backend("web")
    world.add_backend("vault", LENDER)
    world.cluster.apply(gateway_class(), gateway_class("nlb"), {"kind": "Namespace", "metadata": {"name": LENDER}})
    return world


def annotate(world, kind, name, annotations, namespace=None):
    obj = world.cluster.stored(kind, name, namespace)
    metadata = obj["metadata"] | {"annotations": obj["metadata"].get("annotations", {}) | annotations}
    world.deploy(obj | {"kind": kind, "metadata": metadata})


def grant(origin, kind, *, origin_group=GROUP, group=""):
    spec = {
        "from": [{"group": origin_group, "kind": origin, "namespace": "shop"}],
        "to": [{"group": group, "kind": kind}],
    }
    return placed(LENDER, custom("ReferenceGrant", "grant", **spec))[0]


def revoke(world):
    world.sandbox.calls.clear()
    world.cluster.remove("ReferenceGrant", "grant", LENDER)
    world.run(1)


def operations(world):
    return {call.operation for call in world.writes()}


def listeners(world):
    return [listener for balancer in world.aws.balancers() for listener in world.aws.listeners(balancer).values()]


def users(world, arn):
    """How many listeners have the certificate."""
    secure = [listener["ListenerArn"] for listener in listeners(world) if listener.get("Certificates")]
    return sum(arn in str(world.aws.elb("DescribeListenerCertificates", ListenerArn=listener)) for listener in secure)


def certificates(world):
    with world.sandbox.locked() as account:
        return list(account.certificates)


def endpoints(world):
    with world.sandbox.locked() as account:
        groups = (resource for resource in account.accelerators.values() if "EndpointGroupArn" in resource)
        return [endpoint["EndpointId"] for group in groups for endpoint in group["EndpointDescriptions"]]


def site(name, host, namespace="shop", *, secret=None, **annotations):
    tls = {"tls": [{"hosts": [host], "secretName": secret}]} if secret else {}
    named = {key.replace("_", "-"): value for key, value in annotations.items()}
    paths = {"/": "vault" if namespace == LENDER else "web"}
    return placed(namespace, ingress(name, paths, host=host, annotations=HTTPS | named, **tls))[0]


# Certificates


def imported(world, **annotations):
    world.deploy(*placed(LENDER, tls_secret("tls", HOST)), site("bank", HOST, LENDER, secret="tls", **annotations))
    return certificates(world)[0]


def requested(world, **annotations):
    world.deploy(site("bank", HOST, LENDER, create_acm_cert="true", **annotations), seconds=30)
    return certificates(world)[0]


def by_ingress(arn):
    return [site("borrower", "shop.example.com", certificate_arn=arn)]


def by_member(arn):
    return [site("borrower", "shop.example.com", certificate_arn=arn, **{"group.name": "shop"})]


def by_service(arn):
    return [nlb("borrower", annotations={"ssl-cert": arn})]


def by_gateway(arn):
    listener = {"protocolPort": "HTTPS:443", "defaultCertificate": arn}
    reference = {"parametersRef": {"group": "gateway.k8s.aws", "kind": "LoadBalancerConfiguration", "name": "lb"}}
    return [
        custom("LoadBalancerConfiguration", "lb", listenerConfigurations=[listener]),
        route("r", {"/": "web"}, parent={"name": "borrower"}),
        gateway({"protocol": "HTTPS", "port": 443}, name="borrower", infrastructure=reference),
    ]


BORROWERS = [by_ingress, by_member, by_service, by_gateway]


@pytest.mark.parametrize("made", [imported, requested])
@pytest.mark.parametrize("borrower", BORROWERS)
def test_a_certificate_needs_trust_and_goes_with_it_through_a_pause(world, made, borrower):
    arn = made(world)
    world.deploy(*borrower(arn))
    assert users(world, arn) == 1 and "lbc/trust" in " ".join(world.cluster.warnings("borrower"))
    annotate(world, "Ingress", "bank", {"lbc/trust": "shop"}, LENDER)
    assert users(world, arn) == 2
    annotate(world, borrower(arn)[-1]["kind"], "borrower", PAUSED)
    world.restart()
    world.sandbox.calls.clear()
    annotate(world, "Ingress", "bank", {"lbc/trust": "other"}, LENDER)
    assert users(world, arn) == 1 and operations(world) == {"DeleteListener"}
    assert "taken away" in world.cluster.warnings("borrower")[-1]


@pytest.mark.parametrize("place", ["Secret", "Namespace", "IngressClass", "ReferenceGrant"])
def test_the_places_where_an_import_is_lent(world, place):
    arn = imported(world)
    if place == "ReferenceGrant":
        world.deploy(grant("Gateway", "Secret"))
    else:
        name = {"Secret": "tls", "Namespace": LENDER, "IngressClass": "alb"}[place]
        annotate(world, place, name, {"lbc/trust": "shop"}, LENDER)
    world.deploy(*by_gateway(arn))
    assert users(world, arn) == 2


def test_a_class_may_name_any_certificate(world):
    arn = imported(world)
    borrower = site("borrower", "shop.example.com")
    borrower["spec"]["ingressClassName"] = "tls"
    world.deploy(class_params("tls", certificateArn=[arn]), ingress_class("tls", params="tls"), borrower)
    assert users(world, arn) == 2


@pytest.mark.parametrize("borrower", BORROWERS)
def test_a_certificate_that_serves_without_any_record_of_trust_is_left_alone(world, borrower):
    arn = imported(world)
    annotate(world, "Namespace", LENDER, {"lbc/trust": "shop"})
    world.deploy(*borrower(arn))
    world.sandbox.calls.clear()
    world.lose_state()
    annotate(world, "Namespace", LENDER, {"lbc/trust": "other"})
    assert world.writes() == [] and "already serves" in world.cluster.warnings("borrower")[-1]


def test_a_member_that_loses_its_only_certificate_stops_no_neighbour(world):
    arn = imported(world)
    annotate(world, "Namespace", LENDER, {"lbc/trust": "shop"})
    neighbour = {"annotations": {"group.name": "shop"}, "host": "plain.example.com"}
    world.deploy(*by_member(arn), ingress("plain", {"/": "web"}, **neighbour))
    annotate(world, "Namespace", LENDER, {"lbc/trust": "other"})
    world.deploy(ingress("plain", {"/new": "web"}, **neighbour))
    assert users(world, arn) == 1 and world.cluster.status("plain")["reason"] == "Applied"


@pytest.mark.parametrize("group", [{}, {"group.name": "bank"}])
def test_an_owner_can_be_deleted_while_its_certificate_is_lent_and_the_last_user_deletes_that(world, group):
    arn = requested(world, **group)
    annotate(world, "Namespace", LENDER, {"lbc/trust": "shop"})
    world.deploy(*by_ingress(arn))
    world.cluster.remove("Ingress", "bank", LENDER)
    world.run(60)
    assert world.cluster.stored("Ingress", "bank", LENDER) is None and users(world, arn) == 1
    world.restart()
    world.cluster.remove("Ingress", "borrower")
    world.run(120)
    assert world.leftovers() == []


def test_a_gateway_discovers_a_requested_certificate_only_by_trust_and_is_not_held_by_it(world):
    arn = requested(world)
    secure = {"name": "https", "protocol": "HTTPS", "port": 443, "hostname": HOST}
    world.deploy(gateway({}, secure), route("r", {"/": "web"}))
    assert users(world, arn) == 1 and len(listeners(world)) == 2
    annotate(world, "Namespace", LENDER, {"lbc/trust": "shop"})
    assert users(world, arn) == 2
    annotate(world, "Namespace", LENDER, {"lbc/trust": "other"})
    assert users(world, arn) == 1 and len(listeners(world)) == 2


# Rivals on a shared listener

SHARED = {"group.name": "g"}


@pytest.mark.parametrize("name", [HOST, "*.example.com"])
@pytest.mark.parametrize("is_renewal", [False, True])
def test_a_secret_that_covers_a_neighbours_host_needs_its_trust(world, name, is_renewal):
    def has_rival():
        with world.sandbox.locked() as account:
            rivals = [arn for arn, made in account.certificates.items() if arn != own and name in made.domains]
        return any(users(world, arn) for arn in rivals)

    own = imported(world, **SHARED)
    newcomer = site("shop", "shop.example.com", secret="tls", **SHARED)
    if is_renewal:
        world.deploy(tls_secret("tls", "shop.example.com"), newcomer)
        world.restart()
    world.deploy(tls_secret("tls", "shop.example.com", name), newcomer)
    assert not has_rival() and HOST in world.cluster.warnings("shop")[-1]
    annotate(world, "Ingress", "bank", {"lbc/trust": "shop"}, LENDER)
    assert has_rival()
    annotate(world, "Ingress", "bank", {"lbc/trust": "other"}, LENDER)
    assert not has_rival() and users(world, own) == 1


@pytest.mark.parametrize("is_renewal", [False, True])
def test_so_does_a_listener_sets(world, is_renewal):
    def listener(host):
        tls = {"certificateRefs": [{"name": "tls"}]}
        return {"name": "https", "protocol": "HTTPS", "port": 443, "hostname": host, "tls": tls}

    def covering():
        with world.sandbox.locked() as account:
            return [arn for arn, made in account.certificates.items() if HOST in made.domains]

    shared = gateway(listener(HOST), allowedListeners={"namespaces": {"from": "All"}})
    world.deploy(*placed(LENDER, tls_secret("tls", HOST), shared, route("r", {"/": "vault"})))
    parent = {"name": "gw", "namespace": LENDER}
    joining = custom("ListenerSet", "set", parentRef=parent, listeners=[listener("shop.example.com")])
    its_route = route("r", {"/": "web"}, parent={"kind": "ListenerSet", "name": "set"})
    if is_renewal:
        world.deploy(tls_secret("tls", "shop.example.com"), joining, its_route)
        world.restart()
    world.deploy(tls_secret("tls", "shop.example.com", HOST), joining, its_route)
    assert len(covering()) == 1 and HOST in " ".join(world.cluster.warnings("set"))
    assert sum(users(world, arn) for arn in certificates(world)) == 1 + is_renewal
    annotate(world, "Gateway", "gw", {"lbc/trust": "shop"}, LENDER)
    assert [users(world, arn) for arn in covering()] == [1, 1]


def test_copies_of_one_wildcard_secret_are_no_rivals(world):
    secret = tls_secret("tls", "*.example.com")
    world.deploy(*placed(LENDER, secret), site("bank", HOST, LENDER, secret="tls", **SHARED))
    world.deploy(secret, site("shop", "shop.example.com", secret="tls", **SHARED))
    assert world.cluster.status("shop")["reason"] == "Applied"


@pytest.mark.parametrize("names_it", [True, False])
def test_discovery_takes_a_second_wildcard_only_if_the_neighbour_does(world, names_it):
    first = world.sandbox.add_certificate("*.example.com")
    world.deploy(site("bank", HOST, LENDER, **SHARED, **{"certificate_arn": first} if names_it else {}))
    second = world.sandbox.add_certificate("*.example.com")
    world.restart()
    world.deploy(site("shop", "shop.example.com", **SHARED))
    assert world.cluster.status("shop")["reason"] == "Applied"
    assert (users(world, first), users(world, second)) == (1, 0 if names_it else 1)


@pytest.mark.parametrize("names_it", [True, False])
def test_a_wildcard_waits_while_a_neighbour_serves_under_it_with_another(world, names_it):
    wildcard = world.sandbox.add_certificate("*.example.com")
    world.deploy(site("other", "other.example.com", "third"))  # its discovery shows the names
    world.deploy(site("bank", HOST, LENDER, certificate_arn=world.sandbox.add_certificate(HOST), **SHARED))
    before = users(world, wildcard)
    world.deploy(site("shop", "shop.example.com", **SHARED, **{"certificate_arn": wildcard} if names_it else {}))
    assert users(world, wildcard) == before and HOST in world.cluster.warnings("shop")[-1]


# Accelerators


def with_endpoint(endpoint, *, has_ports=True):
    ports = accelerator(([80], []))["spec"]["listeners"][0] if has_ports else {}
    return custom("GlobalAccelerator", "fast", listeners=[ports | {"endpointGroups": [{"endpoints": [endpoint]}]}])


ACCELERATOR_GRANT = grant("GlobalAccelerator", "Ingress", origin_group="aga.k8s.aws", group="networking.k8s.io")


@pytest.mark.parametrize("group", [{}, SHARED])
@pytest.mark.parametrize("state", [{}, PAUSED, BROKEN])
def test_an_endpoint_id_of_another_namespace_needs_leave(world, group, state):
    world.deploy(*placed(LENDER, ingress("bank", {"/": "vault"}, annotations=group)))
    world.deploy(with_endpoint({"type": "EndpointID", "endpointID": world.aws.balancer()["LoadBalancerArn"]}))
    assert endpoints(world) == [] and "lbc/trust" in world.cluster.warnings("fast")[-1]
    annotate(world, "Ingress", "bank", {"lbc/trust": "*"}, LENDER)
    assert len(endpoints(world)) == 1
    world.deploy(ACCELERATOR_GRANT)
    annotate(world, "GlobalAccelerator", "fast", state)
    annotate(world, "Ingress", "bank", {"lbc/trust": "other"}, LENDER)
    assert len(endpoints(world)) == 1
    revoke(world)
    assert endpoints(world) == [] and operations(world) == {"UpdateEndpointGroup"}


# Grants that are taken back


def lent_endpoint(world):
    world.deploy(*placed(LENDER, ingress("bank", {"/": "vault"})), ACCELERATOR_GRANT)
    world.deploy(with_endpoint({"type": "Ingress", "name": "bank", "namespace": LENDER}, has_ports=False))
    return "GlobalAccelerator", "fast", lambda: bool(endpoints(world))


VAULT = {"name": "vault", "namespace": LENDER, "port": 80}


def reaches_vault(world):
    groups = [
        group["TargetGroupArn"]
        for group in world.aws.groups()
        if LENDER in str(world.aws.tags(group["TargetGroupArn"]))
    ]
    routing = [
        world.aws.rules(listener) if listener["Protocol"] == "HTTP" else listener for listener in listeners(world)
    ]
    return any(arn in str(routing) for arn in groups)


def lent_service(world):
    world.deploy(grant("HTTPRoute", "Service"), gateway(), route("my-route", {"/": "web", "/vault": VAULT}))
    return "Gateway", "gw", lambda: reaches_vault(world)


def lent_to_route(world):
    return "HTTPRoute", "my-route", lent_service(world)[-1]


def lent_behind_nlb(world):
    tcp = custom("TCPRoute", "r", parentRefs=[{"name": "gw"}], rules=[{"backendRefs": [VAULT]}])
    world.deploy(grant("TCPRoute", "Service"), gateway({"protocol": "TCP"}, gatewayClassName="nlb"), tcp)
    return "Gateway", "gw", lambda: reaches_vault(world)


def lent_secret(world):
    def listener(host, **secret):
        return {
            "name": host[:4],
            "protocol": "HTTPS",
            "port": 443,
            "hostname": host,
            "tls": {"certificateRefs": [secret]},
        }

    lent, own = listener(HOST, name="tls", namespace=LENDER), listener("shop.example.com", name="tls")
    world.deploy(
        *placed(LENDER, tls_secret("tls", HOST)), grant("Gateway", "Secret"), gateway(lent), route("r", {"/": "web"})
    )
    (arn,) = certificates(world)
    world.deploy(tls_secret("tls", "shop.example.com"), gateway(lent, own))
    return "Gateway", "gw", lambda: bool(users(world, arn))


WITHDRAWALS = {
    lent_endpoint: {"UpdateEndpointGroup"},
    lent_service: {"ModifyRule"},
    lent_to_route: {"ModifyRule"},
    lent_behind_nlb: {"DeleteListener"},
    lent_secret: {"ModifyListener", "RemoveListenerCertificates"},
}
OF_A_BINDING = {"DeregisterTargets", "RevokeSecurityGroupIngress", "AuthorizeSecurityGroupIngress", "DeleteTargetGroup"}


@pytest.mark.parametrize("lend", WITHDRAWALS)
@pytest.mark.parametrize("state", [PAUSED, BROKEN])
@pytest.mark.parametrize("loses_state", [False, True])
def test_a_grant_is_taken_back_at_once_from_a_frozen_borrower(world, lend, state, loses_state):
    kind, name, is_in_use = lend(world)
    annotate(world, kind, name, state)
    if loses_state:
        world.lose_state()
        world.run(15)
    assert is_in_use()
    revoke(world)
    assert not is_in_use()
    world.run(120)
    assert operations(world) - OF_A_BINDING == WITHDRAWALS[lend]
    told = [event["involvedObject"] for event in world.cluster.events if "ReferenceGrant" in event["message"]]
    assert {obj["namespace"] for obj in told} == {"shop"}


def test_an_accelerator_that_has_its_ports_from_its_endpoint_loses_that(world):
    lent_endpoint(world)
    revoke(world)
    assert endpoints(world) == []


@pytest.mark.parametrize("lend", WITHDRAWALS)
def test_a_grant_that_cannot_be_read_has_not_been_taken_back(world, lend):
    kind, name, is_in_use = lend(world)
    annotate(world, kind, name, PAUSED)
    world.cluster.caches[REFERENCE_GRANT].readable = False
    revoke(world)
    assert is_in_use() and world.writes() == []


@pytest.mark.parametrize("lend", WITHDRAWALS)
def test_a_withdrawal_survives_a_kill_after_each_write(world, lend):
    def kill(call):
        if call in world.writes():
            raise Crash

    kind, name, is_in_use = lend(world)
    annotate(world, kind, name, PAUSED)
    world.sandbox.after_call.append(kill)
    revoke(world)
    world.run(30)
    world.sandbox.after_call.clear()
    assert not is_in_use()
    assert all(
        binding.namespace != LENDER for binding in world.cluster.caches[BINDING].all() if "gateway" in binding.stack
    )


def with_drift(world):
    (listener,) = listeners(world)
    world.aws.deny(listener, 40, "/by-hand")


def test_a_withdrawal_repairs_no_drift_and_applies_no_edit(world):
    lent_service(world)
    annotate(world, "Gateway", "gw", PAUSED)
    with_drift(world)
    world.deploy(route("my-route", {"/edited": "web"}))
    revoke(world)
    assert not reaches_vault(world) and operations(world) - OF_A_BINDING == {"ModifyRule"}


@pytest.mark.parametrize("fails_at_first", [False, True])
def test_the_takeover_guard_holds_all_but_the_withdrawal(world, fails_at_first):
    lent_service(world)
    with_drift(world)
    inherited = world.cluster.stored("Gateway", "gw")
    inherited["metadata"]["annotations"].pop("lbc/status", None)
    world.cluster.put(world.cluster.kinds["Gateway"], inherited)
    world.cluster.remove("ReferenceGrant", "grant", LENDER)
    world.lose_state()
    world.sandbox.calls.clear()
    if fails_at_first:
        world.aws.fail("ModifyRule", "AccessDenied")
        world.run(5)
        world.sandbox.before_call.clear()
    world.run(120)
    assert not reaches_vault(world) and operations(world) - OF_A_BINDING == {"ModifyRule"}
    assert "Another controller deployed this" in " ".join(world.cluster.warnings("gw"))


@pytest.mark.parametrize(("own_weight", "answer"), [(90, "forward"), (10, "fixed-response")])
def test_the_backends_of_a_split_serve_on_unless_they_are_its_canary(world, own_weight, answer):
    split = route("r", {"/": VAULT | {"weight": 100 - own_weight}})
    split["spec"]["rules"][0]["backendRefs"].append({"name": "web", "port": 80, "weight": own_weight})
    world.deploy(grant("HTTPRoute", "Service"), gateway(), split)
    annotate(world, "Gateway", "gw", PAUSED)
    revoke(world)
    assert not reaches_vault(world) and world.aws.action()["Type"] == answer


# Target groups


def lenders_group(world, *, is_shared=True):
    annotations = {"multi-cluster-target-group": str(is_shared).lower()}
    world.deploy(*placed(LENDER, ingress("bank", {"/": "vault"}, annotations=annotations)))
    return world.aws.groups()[0]["TargetGroupArn"]


def test_a_binding_joins_anothers_group_only_while_it_is_trusted(world):
    arn = lenders_group(world)
    own = world.aws.targets()
    world.deploy(binding(arn, multiClusterTargetGroup=True))
    assert world.aws.targets() == own and "lbc/trust" in world.cluster.warnings("web")[-1]
    annotate(world, "Ingress", "bank", {"lbc/trust": "shop"}, LENDER)
    assert world.aws.targets() > own
    world.restart()
    annotate(world, "Ingress", "bank", {"lbc/trust": "other"}, LENDER)
    world.run(120)
    assert world.aws.targets() == own


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_stranger_neither_inherits_a_group_nor_empties_it(world, is_shared):
    arn = lenders_group(world, is_shared=is_shared)
    own = world.aws.targets()
    listed = ",".join(f"{address}:8080" for address in own)
    ledger = {"kind": "ConfigMap", "metadata": {"name": "aws-lbc-targets-web"}, "data": {"targets": listed}}
    world.deploy(ledger, binding(arn, multiClusterTargetGroup=is_shared))
    (made,) = (other for other in world.cluster.caches[BINDING].all() if other.stack)
    world.cluster.remove("TargetGroupBinding", made.name, LENDER)  # its successor is younger than the stranger
    world.run(60)
    assert world.aws.targets() == own
    annotate(world, "TargetGroupBinding", "web", {"lbc/own-targets": listed})
    world.sandbox.calls.clear()
    world.cluster.remove("TargetGroupBinding", "web")
    world.run(30)
    assert world.writes() == []


def test_a_binding_that_already_serves_in_anothers_group_is_left_and_told(world):
    arn = lenders_group(world)
    own = world.aws.targets()
    address = world.cluster.stored("EndpointSlice", "web")["endpoints"][0]["addresses"][0]
    world.aws.elb("RegisterTargets", TargetGroupArn=arn, Targets=[{"Id": address, "Port": 8080}])
    world.restart()
    world.deploy(binding(arn, multiClusterTargetGroup=True))
    assert world.aws.targets() == own | {address} and "already serves" in world.cluster.warnings("web")[-1]


# Harder cases


def test_trust_goes_from_a_group_whose_members_are_all_paused_and_the_lender_keeps_its_certificate(world):
    arn = imported(world, **SHARED)
    annotate(world, "Namespace", LENDER, {"lbc/trust": "shop"})
    ports = {"listen-ports": [{"HTTPS": 443}, {"HTTPS": 8443}]}
    world.deploy(site("borrower", "shop.example.com", certificate_arn=arn, **SHARED, **ports))
    annotate(world, "Ingress", "borrower", PAUSED)
    annotate(world, "Ingress", "bank", PAUSED, LENDER)
    world.lag = 3
    world.sandbox.calls.clear()
    annotate(world, "Namespace", LENDER, {"lbc/trust": "other"})
    assert list(world.aws.listeners()) == [443] and users(world, arn) == 1
    assert operations(world) == {"DeleteListener"}


def test_no_certificate_is_lent_or_taken_back_while_acm_cannot_be_read(world):
    arn = imported(world)
    annotate(world, "Namespace", LENDER, {"lbc/trust": "shop"})
    world.deploy(*by_ingress(arn))
    world.aws.fail("ListCertificates", "AccessDenied")
    world.restart()
    annotate(world, "Namespace", LENDER, {"lbc/trust": "other"})
    world.deploy(*by_service(arn))
    assert users(world, arn) == 2
    world.sandbox.before_call.clear()
    world.run(120)
    assert users(world, arn) == 1


def test_a_grant_is_taken_back_from_a_route_that_was_deleted_under_a_paused_gateway(world):
    lent_service(world)
    annotate(world, "Gateway", "gw", PAUSED)
    world.cluster.remove("HTTPRoute", "my-route")
    world.lose_state()
    world.run(15)
    assert reaches_vault(world)
    world.aws.fail("ModifyRule")
    revoke(world)
    world.sandbox.before_call.clear()
    world.run(60)
    assert not reaches_vault(world) and world.aws.action()["Type"] == "forward"
