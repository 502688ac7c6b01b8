"""Sequences on which a long run of a state machine has once found a guarantee broken."""

import pytest

from pkg.deploy.quotas import Quota
from tests.pkg.deploy import test_guarantees as ingresses
from tests.pkg.deploy import test_guarantees_of_services as services

SEQUENCES = {
    "a member has traded away a rule that a neighbour has too, and then meets another quota": (
        ingresses,
        [
            (
                "deploy",
                {
                    "edits": [[], [("default", "blue")], [("paths", (1, 0, [("", "/x", "red")]))]],
                    "small_range": False,
                    "quotas": {Quota.ATTACHED_GROUPS: 4, Quota.RULES: 5},
                    "lag": 0,
                },
            ),
            ("edit", {"edit": [("paths", (3, 1, [("b.example.com", "/x", "sick")]))], "name": "second", "seconds": 5}),
            ("settle", {}),
            (
                "edit",
                {
                    "edit": [("paths", (0, 1, [("a.example.com", "/x/y", "blue"), ("a.example.com", "/", "deny")]))],
                    "name": "lead",
                    "seconds": 1,
                },
            ),
        ],
    ),
    "a port is handed to a member with other sources": (
        services,
        [
            ("deploy", {"lag": 0}),
            ("edit", {"edit": {"source": "172.16.0.0/12", "ports": frozenset({7002})}, "name": "red", "seconds": 4}),
            ("delete", {"name": "green"}),
            ("wait", {"seconds": 5}),
        ],
    ),
    "a port is opened while a deleted member's rule waits": (
        ingresses,
        [
            (
                "deploy",
                {
                    "lag": 1,
                    "edits": [
                        [
                            ("sources", "10.1.0.0/16,192.168.0.0/16"),
                            ("paths", (3, 1, [("a.example.com", "/x/y", "red")])),
                            ("paths", (0, 0, [])),
                        ]
                    ],
                    "quotas": {Quota.LISTENERS: 3},
                    "small_range": False,
                },
            ),
            ("settle", {}),
            ("move_target_port", {"name": "green", "port": 8080}),
            (
                "edit",
                {
                    "edit": [
                        ("paths", (3, 1, [("*.example.com", "/x/y", "deny")])),
                        ("paths", (3, 2, [("b.example.com", "/", "green"), ("", "/z", "blue")])),
                    ],
                    "name": "lead",
                    "seconds": 1,
                },
            ),
            ("settle", {}),
            ("plan_fault", {"after": 1, "fault": "lost answer"}),
            ("wait", {"seconds": 5}),
            ("move_target_port", {"name": "green", "port": 8080}),
            ("plan_fault", {"after": 3, "fault": "throttled"}),
            ("trouble", {"name": "lead", "trouble": "refused"}),
            (
                "edit",
                {
                    "edit": [
                        ("paths", (1, 1, [("a.example.com", "/x/y", "split"), ("a.example.com", "/x", "sick")])),
                        ("ports", (80, 443)),
                        ("paths", (1, 2, [])),
                    ],
                    "name": "second",
                    "seconds": 4,
                },
            ),
            ("trouble", {"name": "lead", "trouble": "deleted"}),
            (
                "edit",
                {
                    "edit": [("certificate", "secret"), ("paths", (2, 2, [])), ("ports", (443,))],
                    "name": "third",
                    "seconds": 30,
                },
            ),
        ],
    ),
    "a frozen member's record names a rule that has gone": (
        ingresses,
        [
            (
                "deploy",
                {
                    "small_range": True,
                    "quotas": {},
                    "edits": [
                        [("protocol", "HTTP"), ("weight", 0), ("paths", (3, 0, []))],
                        [("paths", (0, 2, [("b.example.com", "/x", "sick"), ("b.example.com", "/x", "blue")]))],
                        [("paths", (0, 1, [("b.example.com", "/z", "sick"), ("", "/z", "deny")]))],
                    ],
                    "lag": 8,
                },
            ),
            (
                "edit",
                {
                    "edit": [("group", "one"), ("ports", (80,)), ("paths", (0, 2, [("a.example.com", "/", "blue")]))],
                    "name": "lead",
                    "seconds": 4,
                },
            ),
            (
                "edit",
                {
                    "edit": [
                        ("redirects", False),
                        ("paths", (2, 2, [("b.example.com", "/z", "green"), ("", "/", "sick")])),
                    ],
                    "name": "third",
                    "seconds": 30,
                },
            ),
            (
                "edit",
                {
                    "edit": [
                        ("paths", (2, 2, [("", "/z", "sick"), ("", "/x/y", "blue")])),
                        ("weight", 0),
                        ("certificate", "requested"),
                    ],
                    "name": "second",
                    "seconds": 1,
                },
            ),
            (
                "edit",
                {
                    "edit": [("paths", (2, 1, [("b.example.com", "/x", "sick"), ("a.example.com", "/z", "deny")]))],
                    "name": "second",
                    "seconds": 4,
                },
            ),
            ("edit", {"edit": [("paths", (1, 1, [])), ("order", 0)], "name": "second", "seconds": 1}),
            (
                "edit",
                {
                    "edit": [
                        ("paths", (2, 2, [])),
                        ("group", "outside"),
                        ("paths", (2, 0, [("a.example.com", "/z", "blue"), ("b.example.com", "/", "deny")])),
                    ],
                    "name": "second",
                    "seconds": 0,
                },
            ),
        ],
    ),
}


@pytest.mark.parametrize(("module", "steps"), SEQUENCES.values(), ids=SEQUENCES)
def test_the_guarantees_hold(module, steps):
    machine = module.Guarantees()
    for name, arguments in steps:
        getattr(machine, name)(**arguments)
    assert not machine.violations
