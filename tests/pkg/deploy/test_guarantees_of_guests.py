"""The guarantees for two clusters on one ALB. Each may be paused, broken, stopped or killed, and its reads lag."""

from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule, run_state_machine_as_test

from tests.harness.two_clusters import TwoClusters, site, visitor
from tests.pkg.deploy.machine import LAGS, SETTINGS, Machine

PATHS = "/a", "/b", "/c"
ROUTES = st.dictionaries(st.sampled_from(PATHS), st.sampled_from(["web", "api"]), min_size=1)
SHARES = st.sampled_from([0, 30, 30, 100, 100, None])  # None takes the invitation back
MODES = st.sampled_from([{}, {}, {}, {"lbc_paused": "true"}, {"ssl_redirect": "broken"}])
SECONDS = st.sampled_from([7, 0, 2, 25])
SOURCES = {"inbound_cidrs": "10.0.0.0/8"}


class Guests(Machine):
    def __init__(self):
        self.pair = TwoClusters(audit_period=60)
        self.pair.roles = []  # after a lost answer, IAM denies the second deletion of what has gone
        super().__init__(world=self.pair)
        self.routes = {"blue": {}, "green": {}}  # what each cluster's manifest names
        self.modes = {"blue": {}, "green": {}}
        self.share = 0
        self.was_sent_away = False  # since the last rest, the guest has had no invitation for a while
        self.has_moved = False
        self.answers = {}

    @initialize(lag=LAGS, ours=ROUTES, theirs=ROUTES, share=st.sampled_from([30, 100, 0]))
    def start(self, lag, ours, theirs, share):
        for world in self.pair.clusters:
            world.lag = lag
        self.edit_owner(ours, share, {}, 10)
        self.edit_guest(ours | theirs, {}, 30)

    def _is_deleted(self, cluster):
        return not self.routes[cluster]

    @precondition(lambda self: not self._is_deleted("blue") and not self.has_moved)
    @rule(routes=st.none() | ROUTES, share=SHARES, mode=MODES, seconds=SECONDS)
    def edit_owner(self, routes, share, mode, seconds):
        self.routes["blue"] = routes or self.routes["blue"]
        self.share, self.modes["blue"] = share, mode
        self.was_sent_away |= share is None
        self._apply_owner()
        self.run(seconds)

    def _apply_owner(self):
        invite = None if self.share is None else f"green={self.share}"
        self.pair.own(site(invite, self.routes["blue"], **SOURCES, **self.modes["blue"]), seconds=0)

    @precondition(lambda self: not (self._is_deleted("blue") or self.has_moved or self._is_guest_going()))
    @rule(routes=ROUTES, mode=MODES, seconds=SECONDS)
    def edit_guest(self, routes, mode, seconds):
        self.routes["green"], self.modes["green"] = routes, mode
        self.pair.visit(visitor(routes, **mode), seconds=0)
        self.run(seconds)

    def _is_guest_going(self):
        return self._is_deleted("green") and self.pair.green.cluster.stored("Ingress", "web")

    @rule(cluster=st.sampled_from(["blue", "green", "green"]), seconds=SECONDS)
    def delete(self, cluster, seconds):
        if not (self._is_deleted(cluster) or self.modes[cluster] or (self.has_moved and cluster == "green")):
            self.routes[cluster] = {}
            getattr(self.pair, cluster).cluster.remove("Ingress", "web")
        self.run(seconds)

    @rule(stopped=st.sampled_from([None, None, "blue", "green"]))
    def stop_one_controller(self, stopped):
        for world in self.pair.stopped:
            world.restart()
        self.pair.stopped = {getattr(self.pair, stopped)} if stopped else set()

    @precondition(lambda self: not (self.has_moved or self._is_deleted("green") or self.share is None))
    @rule(seconds=SECONDS)
    def take_over(self, seconds):
        if not self._is_deleted("blue"):
            self.edit_owner(None, 100, {}, 0)
        self.rest()
        if not self.pair.aws.balancers():
            return
        # What only the old cluster serves ends with the take-over, as `lbc adopt` shows beforehand.
        self.has_moved = True
        self.pair.hand_over()
        adopting = {"lbc_adopt": self.pair.arn, "lbc_accept_takeover": "true"}
        self.run(seconds)
        self.pair.visit(site(None, self.routes["green"], **adopting, **SOURCES), seconds=0)

    @rule()
    def rest(self):
        """With nothing in the way, each route ends with the share that is asked for, and nobody writes any more."""
        self.faults = []
        self.stop_one_controller(None)
        if self.modes["blue"] and not self.has_moved:
            self.modes["blue"] = {}
            self._apply_owner()
        if self.modes["green"] and self.pair.aws.balancers():
            self.edit_guest(self.routes["green"], {}, 0)
        self.run(75)
        assert {path: self.pair.shares(path) for path in PATHS} == {path: self._expected(path) for path in PATHS}
        # An old owner goes on trying to delete a security group that the nodes of a broken guest still admit.
        assert set(self.pair.writes_in(16)) <= {"DeleteSecurityGroup"}
        self.was_sent_away = self.share is None or not self.pair.aws.balancers()

    def _expected(self, path):
        if not self.pair.aws.balancers():
            assert self._is_deleted("blue") and (self._is_deleted("green") or self.was_sent_away or not self.has_served)
            return {"refused": 100}
        is_blues = path in self.routes["blue"] and not self.has_moved
        is_greens = path in self.routes["green"] and self.pair.green.cluster.status("web")["applied"]
        assert is_greens or path not in self.routes["green"] or self.was_sent_away
        if is_blues and is_greens:
            return {who: share for who, share in (("blue", 100 - self.share), ("green", self.share)) if share}
        return {"blue" if is_blues else "green" if is_greens else 404: 100}

    @property
    def has_served(self):
        return any(":listener-rule/" in arn for arn in self.pair.made_by("green"))

    def check_write(self, call):
        if "refused" not in self.pair.shares("/a", source="203.0.113.1"):
            self.violations.append(f"a stranger is admitted after {call.operation}")
        for path in PATHS:
            before, now = self.answers.get(path, {}), self.pair.shares(path)
            self.answers[path] = now
            if _is_served(before) and not _is_served(now) and self._is_still_named(path, before):
                self.violations.append(f"{path} had {before}, and has {now} after {call.access_key}'s {call.operation}")

    def _is_still_named(self, path, before):
        by_owner = "blue" in before and path in self.routes["blue"] and not self.has_moved
        return by_owner or ("green" in before and path in self.routes["green"] and not self.was_sent_away)

    def simulations(self):
        return self.world.clusters

    def teardown(self):
        for world in self.pair.clusters:
            world.pipeline.stop()


def _is_served(shares):
    return bool(shares) and shares.keys() <= {"blue", "green"}


def test_the_guarantees_hold_after_every_write(number=1):
    run_state_machine_as_test(seed(number)(Guests), settings=settings(SETTINGS, max_examples=4, stateful_step_count=10))
