"""The machine that edits sites with optional features, while AWS is slow and fails, and leaders come and go."""

import sys
from dataclasses import replace

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from pkg.k8s.bindings import BINDING
from tests.harness import manifests
from tests.pkg.deploy.machine import FAULTS, LAGS, READS, Bench
from tests.pkg.deploy.path import drift, outcomes
from tests.pkg.deploy.path.clients import KEEP_OLD_RULES, Clients
from tests.pkg.deploy.path.sites import BACKENDS, CERTIFICATE, CHECK_PORT, OWN_GROUPS, SHARED_SECRET

REST = 200
SECONDS = st.sampled_from([REST, REST, 0, 2, 8, 16])
# The writes for which another change may have to wait.
_WRITES = ["SecurityGroup", "EndpointGroup", "Listener", "Targets", "TargetGroup", "Certificate", "Rule", "VpcEndpoint"]
TROUBLES = st.one_of(
    st.none(),
    st.tuples(st.just("plan_fault"), st.integers(0, 6), FAULTS),
    st.tuples(st.just("fail_reads"), READS, st.just(5)),
    st.tuples(st.just("fail_writes"), st.sampled_from(_WRITES), st.just(5)),
    st.tuples(st.just("change_leaders"), st.sampled_from([1, 4])),
)
_LONGEST_WAIT = 20  # for AWS to finish what a write has begun
_LEADERS = 5  # in one row of changes


class Paths(Bench):
    """A subclass has `first_sites`, of which the first is its lead, and rules that call `change`."""

    def __init__(self):
        super().__init__(
            switch_timeout=90,
            keep_old_rules_for=KEEP_OLD_RULES,
            import_tls_secrets=True,
            feature_gates={"EnableCertificateManagement": True, "GlobalAcceleratorController": True},
        )
        self.clients = Clients(self.world)
        self.sites = {}
        self.lead = self.first_sites[0].name
        self.secret_hosts = [site.host for site in self.first_sites]
        self.neighbours = outcomes.OtherCluster(self.world)
        self.restarts = []  # their times
        self._last_write = 0
        self._furnish()

    def _furnish(self):
        world, sandbox = self.world, self.world.sandbox
        sandbox.add_zone("example.com")
        sandbox.seconds_to_issue, sandbox.seconds_to_deploy = 6, 2
        world.cluster.apply(
            manifests.gateway_class(),
            manifests.ingress_class("nginx", controller="k8s.io/ingress-nginx"),
            manifests.tls_secret(SHARED_SECRET, *self.secret_hosts),
        )
        for site in self.first_sites:
            sandbox.add_certificate(site.host, arn=CERTIFICATE + site.name)
        for name in {*BACKENDS, *(site.backend for site in self.first_sites)}:
            self.clients.backends[world.add_backend(name)] = name
        for name, source in OWN_GROUPS.items():
            group = sandbox.add_security_group(name=name)
            world.aws.admit(group, source, 1, 65535)
            world.aws.admit(sandbox.node_security_group, group, 8080, CHECK_PORT)

    # What happens

    @initialize(lag=LAGS, provisioning=st.sampled_from([0, 12]), accelerated=st.booleans())
    def deploy(self, lag, provisioning, accelerated):
        self.world.lag, self.world.sandbox.seconds_to_active = lag, provisioning
        for site in self.first_sites:
            self._set(site)
        self.accelerate(accelerated)
        self.settle()

    def change(self, edits, trouble, seconds):
        """`edits` has the fields to set, by a site's name."""
        if trouble:
            getattr(self, trouble[0])(*trouble[1:])
        for name, edit in edits.items():
            self._set(replace(self.sites[name], **edit))
        if seconds == REST:
            self.settle()
        else:
            self.run(seconds)

    def _set(self, site):
        self.sites[site.name] = site
        self.clients.versions.setdefault(site.name, []).append(site)
        site.apply(self.world)

    def change_leaders(self, every):
        """So that a new leader comes during each wait of the next change."""
        now = self.world.clock.monotonic()
        self.restarts = [now + every * count for count in range(1, _LEADERS + 1)]

    def accelerate(self, is_on):
        self.clients.accelerated = self.lead if is_on else None
        if is_on:
            group = {"endpoints": [{"type": self.sites[self.lead].kind, "name": self.lead}]}
            self.world.cluster.apply(
                manifests.custom("GlobalAccelerator", "fast", listeners=[{"endpointGroups": [group]}])
            )
        else:
            self.world.cluster.remove("GlobalAccelerator", "fast")

    @rule(act=st.sampled_from([*drift.OF_ROUTING, *drift.OF_TARGETS, *[drift.delete_bindings] * 5]))
    def drift(self, act):
        if act is drift.delete_bindings:  # that must lose no request
            act(self.world)
            return
        self.settle()
        if all(map(self._can_be_applied, self.sites.values())):
            act(self.world)
            self.clients.forget()
            if act in drift.OF_TARGETS:
                self.neighbours.forget()
                self.world.audit()
            else:
                self.change({name: {"check_port": not site.check_port} for name, site in self.sites.items()}, None, 0)
            self.settle()

    def settle(self):
        self.run(30)
        self.faults = []
        self.run(40)
        self.before_rest()
        self.run(REST)
        for site in self.sites.values():
            if self._can_be_applied(site):
                self._check_applied(site)
                self.clients.versions[site.name] = [site]
        if all(map(self._can_be_applied, self.sites.values())):
            outcomes.check_nothing_is_left_over(self.world, self.sites.values())
            self.check_that_a_restart_writes_nothing()
            self.neighbours.register_targets()
        self.after_rest()

    def before_rest(self):
        """Ends the waits that have no limit."""

    def after_rest(self):
        """Begins them again."""

    def teardown(self):
        """Deletes everything, unless a check has failed."""
        if self.sites and not sys.exception():
            self.settle()
            self._delete_everything()
        super().teardown()

    def _delete_everything(self):
        self.accelerate(False)
        self.before_rest()
        self.clients.versions.clear()
        for site in self.sites.values():
            replace(site, state="working").apply(self.world)
            self.world.cluster.remove(site.kind, site.name)
        self.run(REST)
        assert self.world.leftovers() == [] and not self.world.cluster.caches[BINDING].all()
        assert not [site for site in self.sites.values() if self.world.cluster.stored(site.kind, site.name)]

    def run(self, seconds):
        """A target turns healthy and an address is shown with no write to AWS, so the clients also look in between."""
        clock = self.world.clock
        end = clock.monotonic() + seconds
        while True:
            is_busy = self.restarts or clock.monotonic() < self._last_write + _LONGEST_WAIT
            self.world.run(max(0, min(end - clock.monotonic(), 1 if is_busy else 10)))
            if self.restarts and self.restarts[0] <= clock.monotonic():
                self.restarts.pop(0)
                self.world.restart()
            self._check_clients("as time passes")
            assert not self.violations, self.violations[0]
            if clock.monotonic() >= end:
                return

    # What must hold

    def check_write(self, call):
        self._last_write = call.at
        self._check_clients(f"after {call.operation}")

    def _check_clients(self, when):
        self.violations += [f"{fault}, {when}" for fault in self.clients.check()]

    def _can_be_applied(self, site):
        """A member may depend on its neighbour, or be kept where it is by it."""
        group = [other for other in self.sites.values() if other is site or self._have_met(site, other)]
        has_certificate = (other.certificate != "missing" and self._is_covered(other) for other in group)
        return all(other.state == "working" for other in group) and all(has_certificate)

    def _is_covered(self, site):
        return site.certificate != SHARED_SECRET or site.host in self.secret_hosts

    def _have_met(self, site, other):
        groups = ({version.group for version in self.clients.versions[member.name]} for member in (site, other))
        return bool(set.intersection(*groups) - {""})

    def _check_applied(self, site):
        assert site.is_applied(self.world.cluster), f"{site} says {self.world.cluster.warnings(site.name)[-1:]}"
        self.clients.check_rest(site)
        if site.name == self.lead or not site.group:
            assert self.clients.admits_strangers(site) != site.shuts_out_strangers
            outcomes.check_attribute(self.world, site)
        self.neighbours.check()
