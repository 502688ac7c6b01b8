"""Sequences that a short seeded run is unlikely to meet. Each step is a method of the machine."""

import pytest

from tests.pkg.deploy.path import drift
from tests.pkg.deploy.path.machine import REST
from tests.pkg.deploy.path.test_guarantees import Gateways, Ingresses, Services

PUBLIC = "internet-facing"
TLS = {"certificate": "named", "redirects": True}
LEADERS = "change_leaders", 4
SLOW, ACCELERATED, LAGGING = ("deploy", 0, 12, False), ("deploy", 0, 12, True), ("deploy", 8, 0, False)

# Each has once broken a guarantee.
FOUND = {
    "an accelerated Ingress moves and loses its redirect": (
        Ingresses,
        ACCELERATED,
        ("edit", TLS, None, REST),
        ("edit", {"certificate": "", "scheme": PUBLIC}, ("fail_writes", "EndpointGroup", 5), 16),
    ),
    "a frontend NLB's port goes with the redirect to it": (
        Ingresses,
        SLOW,
        ("edit", {"frontend": True} | TLS, None, REST),
        ("edit", {"certificate": "", "backend": "green"}, None, REST),
    ),
    "a member moves to a group whose frontend NLB is new": (
        Ingresses,
        SLOW,
        ("edit", {"frontend": True}, None, REST),
        ("edit", {"group": "g"}, ("fail_writes", "Rule", 5), REST),
    ),
    "a new leader does not see the rule of a group whose binding is deleted": (
        Gateways,
        ("deploy", 8, 12, False),
        ("edit", {"backend": "green"}, ("fail_reads", "End", 5), 8),
        ("edit", {"attribute": True}, ("change_leaders", 1), 8),
        ("drift", drift.delete_bindings),
    ),
    "a user's security group goes while the bindings are being replaced": (
        Gateways,
        SLOW,
        ("edit", {"own_group": "open"}, None, REST),
        ("drift", drift.delete_bindings),
        ("edit", {"own_group": ""}, None, REST),
    ),
    "a new leader does not see a Gateway's import": (
        Gateways,
        LAGGING,
        ("edit", {"certificate": "shared"}, ("plan_fault", 0, "restart"), REST),
    ),
    "a redirect leads to the rules of a route that is set aside": (
        Gateways,
        ("deploy", 1, 12, False),
        ("edit", {"multi_cluster": True, "certificate": "missing"}, ("plan_fault", 2, "restart"), 0),
        ("edit", {"sources": True, "redirects": True, "check_port": True}, None, REST),
    ),
    "source ranges go before a new leader has seen their attribute": (
        Services,
        LAGGING,
        ("edit_bare", {"sources": True}, ("change_leaders", 1), 8),
        ("edit_bare", {"sources": False}, None, REST),
    ),
}
# Only `make guarantees` replays these.
CROSSINGS = {
    "an accelerated Ingress moves, and redirects to another port": (
        Ingresses,
        ACCELERATED,
        ("edit", TLS, None, REST),
        ("edit", {"secure_port": 8443, "scheme": PUBLIC}, ("fail_writes", "EndpointGroup", 5), REST),
    ),
    "an accelerated Gateway drops the port that it still redirects to": (
        Gateways,
        ACCELERATED,
        ("edit", TLS, None, REST),
        ("edit", {"secure_port": 8443, "backend": "green"}, LEADERS, REST),
    ),
    "an Ingress joins a group, gains a frontend NLB and redirects to a new certificate": (
        Ingresses,
        ACCELERATED,
        ("edit", {"group": "g", "frontend": True, "certificate": "requested", "redirects": True}, LEADERS, REST),
    ),
    "an Ingress with a frontend NLB moves, and is paused on the way": (
        Ingresses,
        SLOW,
        ("edit", {"frontend": True}, None, REST),
        ("edit", {"group": "g"}, None, 8),
        ("edit", {"state": "paused"}, LEADERS, REST),
        ("edit", {"state": "working"}, None, REST),
    ),
    "an ALB and its frontend NLB are replaced, and that is taken back": (
        Ingresses,
        SLOW,
        ("edit", {"frontend": True} | TLS, None, REST),
        ("change_scheme", PUBLIC, LEADERS, 16),
        ("change_scheme", "internal", ("fail_reads", "Health", 5), REST),
    ),
    "a user's security group gives way to sources beside a broken member": (
        Ingresses,
        LAGGING,
        ("edit", {"group": "g", "own_group": "open"}, None, REST),
        ("edit_neighbour", {"state": "broken"}, None, 2),
        ("edit", {"own_group": "", "sources": True, "backend": "green"}, ("fail_writes", "SecurityGroup", 5), REST),
    ),
    "our security group gives way to a user's beside a paused member": (
        Ingresses,
        SLOW,
        ("edit", {"group": "g"}, None, REST),
        ("edit_neighbour", {"state": "paused"}, None, 2),
        ("edit", {"own_group": "closed", "check_port": True}, LEADERS, REST),
        ("edit_neighbour", {"state": "working"}, None, REST),
    ),
    "the member that redirects leaves a paused one whose Secret has lost its name": (
        Ingresses,
        SLOW,
        ("edit", {"group": "g", "certificate": "shared", "redirects": True}, None, REST),
        ("edit_neighbour", {"state": "paused"}, None, 2),
        ("reissue_secret", ["shop"], None, 8),
        ("edit", {"group": ""}, ("fail_reads", "Certificate", 5), REST),
        ("edit_neighbour", {"state": "working", "certificate": "requested"}, LEADERS, REST),
    ),
    "a member breaks while its certificate is pending and its scheme changes": (
        Ingresses,
        SLOW,
        ("edit", {"group": "g"} | TLS, None, REST),
        ("edit_neighbour", {"certificate": "requested"}, ("plan_fault", 0, "lost answer"), 2),
        ("edit_neighbour", {"state": "broken"}, None, 0),
        ("change_scheme", PUBLIC, None, REST),
        ("edit_neighbour", {"state": "working"}, None, REST),
    ),
    "an accelerated Ingress is handed over, and taken back into a group": (
        Ingresses,
        ACCELERATED,
        ("edit", {"state": "handed over"}, LEADERS, REST),
        ("edit", {"state": "working", "group": "g"}, None, REST),
    ),
    "settings are taken out while paused, and the bindings are deleted": (
        Ingresses,
        LAGGING,
        ("edit", {"attribute": True, "multi_cluster": True, "check_port": True}, None, REST),
        ("edit", {"attribute": False, "multi_cluster": False, "check_port": False, "state": "paused"}, None, 8),
        ("drift", drift.delete_bindings),
        ("edit", {"state": "working"}, ("change_leaders", 1), REST),
    ),
    "a published Service leaves its group while the scheme changes": (
        Services,
        ACCELERATED,
        ("edit_shared_settings", {"scheme": PUBLIC}, None, 8),
        ("edit", {"group": "", "sources": True}, LEADERS, REST),
    ),
    "source ranges and a health check's port come and go together": (
        Services,
        SLOW,
        ("edit_bare", {"sources": True, "check_port": True}, ("fail_writes", "SecurityGroup", 5), REST),
        ("edit_bare", {"sources": False, "check_port": False}, ("plan_fault", 0, "throttled"), REST),
    ),
    "a Gateway redirects to a missing Secret while its scheme changes": (
        Gateways,
        ACCELERATED,
        ("edit", {"certificate": "shared"}, None, REST),
        ("edit", {"certificate": "missing", "redirects": True, "scheme": PUBLIC}, LEADERS, REST),
        ("edit", {"certificate": "shared"}, None, REST),
    ),
    "a Gateway gains HTTPS and a redirect before its Secret exists": (
        Gateways,
        SLOW,
        ("edit", {"certificate": "missing", "redirects": True}, None, REST),
    ),
}


def replay(kind, *steps):
    machine = kind()
    for method, *arguments in steps:
        getattr(machine, method)(*arguments)
    machine.teardown()


@pytest.mark.parametrize("name", FOUND)
def test_the_guarantees_hold(name):
    replay(*FOUND[name])
