"""A plan's verdicts agree with trying every request of a small world on the manifests themselves."""

import itertools
import os
from typing import NamedTuple

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.harness.cli import change
from tests.harness.manifests import backend, deployment, ingress, service

OFFICE = "10.0.0.0/8"
PORTS = {"plain": [80], "secure": [443], "both": [80, 443], "redirected": [80, 443]}
# `office` is red, for some sources only. `dead` has no pods, and `missing` no Service.
BACKENDS = "red", "green", "dead", "missing", "deny", "office"
SERVING = "red", "green", "far"  # a missing Service that the old side names is kept elsewhere, and called `far` here
FORWARDED = *SERVING, "dead"
APPS = [
    *(service(name) for name in ("red", "green", "dead")),
    deployment("red"),
    deployment("green"),
    deployment("dead", 0),
]
PATHS = "/", "/x", "/a", "/a/x", "/a/b", "/a/b/x", "/b", "/b/x"
REQUESTS = list(itertools.product((80, 443), ("a.test", "b.test", "c.test"), PATHS, ("10.0.0.1", "8.8.8.8")))


class Route(NamedTuple):
    host: str
    path: str
    exact: bool
    to: str

    def takes(self, host, path, source):
        is_under = path == self.path or (not self.exact and path.startswith(self.path.rstrip("/") + "/"))
        return self.host in ("", host) and is_under and (self.to != "office" or source.startswith("10."))

    @property
    def conditions(self):
        return self.host, self.path, self.exact, self.to == "office"


class Site(NamedTuple):
    routes: tuple[Route, ...]  # each is a member of one group, in this order
    ports: str
    only_office: bool

    def manifests(self):
        shared = {
            "group.name": "g",
            "certificate-arn": "arn:aws:acm:us-west-2:123456789012:certificate/1",
            "listen-ports": [{"HTTP" if port == 80 else "HTTPS": port} for port in PORTS[self.ports]],
        }
        shared |= {"ssl-redirect": "443"} if self.ports == "redirected" else {}
        shared |= {"inbound-cidrs": OFFICE} if self.only_office else {}
        actions = {
            "deny": {"actions.deny": {"type": "fixed-response", "fixedResponseConfig": {"statusCode": "403"}}},
            "office": {
                "actions.office": {
                    "type": "forward",
                    "forwardConfig": {"targetGroups": [{"serviceName": "red", "servicePort": 80}]},
                },
                "conditions.office": [{"field": "source-ip", "sourceIpConfig": {"values": [OFFICE]}}],
            },
        }
        members = []
        for number, route in enumerate(self.routes):
            to = backend(route.to, "use-annotation" if route.to in actions else 80)
            path = {"path": route.path, "pathType": "Exact" if route.exact else "Prefix", "backend": to}
            rule = {"http": {"paths": [path]}} | ({"host": route.host} if route.host else {})
            members.append(ingress(f"m{number}", annotations=shared | actions.get(route.to, {}), rules=[rule]))
        return [*APPS, *members]

    def with_far(self):
        return self._replace(routes=tuple(each._replace(to=each.to.replace("missing", "far")) for each in self.routes))

    def route(self, host, path, source):
        return next((route for route in self.routes if route.takes(host, path, source)), None)

    def answer(self, port, host, path, source):
        """Who answers, and whether by TLS."""
        if port not in PORTS[self.ports]:
            return "closed", False
        if self.only_office and not source.startswith("10."):
            return "refused", False
        route = self.route(host, path, source)
        return route.to.replace("office", "red") if route else "nobody", port == 443 or self.ports == "redirected"


def has_outage(old, new):
    reached = {id(new.route(*request[1:])) for request in REQUESTS}
    unreachable = [route for route in new.routes if id(route) not in reached]
    for request in REQUESTS:
        before, after = old.answer(*request)[0], new.answer(*request)[0]
        if before in SERVING and after != before:
            if after not in SERVING:
                return True
            if old.route(*request[1:]).conditions in (route.conditions for route in unreachable):
                return True
    return False


def has_exposure(old, new):
    for port, host, path, source in REQUESTS:
        after, is_secure = new.answer(port, host, path, source)
        if after not in FORWARDED:
            continue

        def guard(port):
            """None if that port knew nothing of the request."""
            before, was_secure = old.answer(port, host, path, source)  # noqa: B023
            insider = old.route(host, path, "10.0.0.1")  # noqa: B023
            if before in ("refused", "deny") or (before != after == "red" and insider and insider.to == "office"):  # noqa: B023
                return True
            return was_secure and not is_secure if before in FORWARDED else None  # noqa: B023

        if port in PORTS[old.ports]:
            if guard(port):
                return True
            continue
        (other,) = PORTS[old.ports]
        known = old.route(host, path, source)
        is_the_same_site = known and known.to.replace("office", "red") in (after, "deny")
        was_for_the_office = after == "red" and getattr(old.route(host, path, "10.0.0.1"), "to", "") == "office"
        if (is_the_same_site or was_for_the_office) and guard(other):
            return True
    return False


routes = st.builds(
    Route,
    st.sampled_from(["", "a.test", "b.test"]),
    st.sampled_from(["/", "/a", "/a/b", "/b"]),
    st.booleans(),
    st.sampled_from(BACKENDS),
)
lists = st.lists(routes, min_size=1, max_size=4, unique_by=lambda route: route.conditions)
sites = st.builds(Site, lists.map(tuple), st.sampled_from(list(PORTS)), st.booleans())


@st.composite
def edits(draw):
    old, other = draw(sites), draw(sites)
    mixed = {route.conditions: route for route in draw(st.permutations([*old.routes, *other.routes[:1]]))}
    choices = [
        old._replace(routes=tuple(mixed.values())),
        old._replace(routes=old.routes[1:] or other.routes),
        old._replace(routes=other.routes),
        old._replace(ports=other.ports),
        old._replace(only_office=not old.only_office),
        other,
    ]
    new = draw(st.sampled_from(choices))
    is_elsewhere = any(route.to == "missing" for route in old.routes)
    return (old.with_far(), new.with_far()) if is_elsewhere else (old, new)


@settings(
    max_examples=int(os.environ.get("EXAMPLES", 60)),
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
)
@given(edits())
def test_no_outage_or_exposure_is_missed_and_none_is_imagined(edit):
    old, new = edit
    plan = change(old.manifests(), new.manifests())
    assert plan["exit"] == 0, plan["problems"]
    assert bool(plan["summary"]["destructive"]) == has_outage(old, new), plan["requests"]
    assert bool(plan["summary"]["exposure"]) == has_exposure(old, new), plan["requests"]
