"""The guarantees along a request's whole path, for Ingresses, Services and Gateways with their optional features.

After every write, a client that was served must still be, by each of its addresses, and no stranger may get through.
Outages last 5 s, so `--switch-timeout` is never met. To cover another feature, give `Site` a field for it, and add its
values to the edits here.
"""

import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import rule, run_state_machine_as_test

from tests.harness import manifests
from tests.harness.journeys import PrivateLink
from tests.pkg.deploy.machine import SETTINGS
from tests.pkg.deploy.path.machine import SECONDS, TROUBLES, Paths
from tests.pkg.deploy.path.sites import (
    BACKENDS,
    OF_ALL,
    OWN_GROUPS,
    SHARED_SECRET,
    STATES,
    SWITCH,
    GatewaySite,
    IngressSite,
    ServiceSite,
    edits,
)

SCHEMES = st.sampled_from(["internal", "internet-facing"])
OF_LEADS = OF_ALL | {"own_group": ("", *OWN_GROUPS)}
CERTIFICATES = "named", "requested", SHARED_SECRET, "missing"


class Ingresses(Paths):
    first_sites = IngressSite("shop"), IngressSite("blog", "green", group="g", certificate=SHARED_SECRET)
    _OF_LEAD = edits(
        **OF_LEADS,
        backend=BACKENDS,
        group=("", "g"),
        certificate=("", *CERTIFICATES),
        redirects=(False, True, True),
        frontend=(False, True, True),
        state=(*STATES, "handed over"),
    )

    @rule(edit=_OF_LEAD, trouble=TROUBLES, seconds=SECONDS)
    def edit(self, edit, trouble, seconds):
        self.change({"shop": edit}, trouble, seconds)

    @rule(edit=edits(backend=BACKENDS, certificate=CERTIFICATES, state=STATES), trouble=TROUBLES, seconds=SECONDS)
    def edit_neighbour(self, edit, trouble, seconds):
        self.change({"blog": edit}, trouble, seconds)

    @rule(scheme=SCHEMES, trouble=TROUBLES, seconds=SECONDS)
    def change_scheme(self, scheme, trouble, seconds):
        self.change({name: {"scheme": scheme} for name in self.sites}, trouble, seconds)

    @rule(names=st.sampled_from([["shop"], ["shop", "blog"]]), trouble=TROUBLES, seconds=SECONDS)
    def reissue_secret(self, names, trouble, seconds):
        self.secret_hosts = [self.sites[name].host for name in names]
        self.world.cluster.apply(manifests.tls_secret(SHARED_SECRET, *self.secret_hosts))
        self.world.restart()  # the simulation has no watch on Secrets
        self.change({}, trouble, seconds)


class Services(Paths):
    first_sites = tuple(
        ServiceSite(name, name, group=group, published=name != "bare")
        for name, group in (("queue", "g"), ("cache", "g"), ("bare", ""))
    )

    @rule(edit=edits(**OF_ALL, group=("", "g"), state=STATES), trouble=TROUBLES, seconds=SECONDS)
    def edit(self, edit, trouble, seconds):
        self.change({"queue": edit}, trouble, seconds)

    @rule(edit=edits(**OF_ALL), trouble=TROUBLES, seconds=SECONDS)
    def edit_bare(self, edit, trouble, seconds):
        self.change({"bare": edit}, trouble, seconds)

    @rule(
        edit=edits(published=SWITCH, own_group=OF_LEADS["own_group"], scheme=("internal", "internet-facing")),
        trouble=TROUBLES,
        seconds=SECONDS,
    )
    def edit_shared_settings(self, edit, trouble, seconds):
        self.change({"queue": edit, "cache": edit}, trouble, seconds)

    def before_rest(self):
        """The consumers have been served so far, and now go. What has waited for them then ends."""
        for consumer in self.clients.consumers.values():
            with self.world.sandbox.locked() as account:
                if service := account.endpoint_services.get(consumer.service):
                    del service["Connections"][consumer.endpoint]
        self.clients.consumers = {}

    def after_rest(self):
        site = self.sites[self.lead]
        published = self.world.cluster.status(site.name, "Service").get("endpointService")
        if published and site.is_applied(self.world.cluster):
            service = published["name"].rpartition(".")[2]
            self.clients.consumers[site.name] = PrivateLink(service, self.world.sandbox.connect_endpoint(service))


class Gateways(Paths):
    first_sites = (GatewaySite("gw"),)
    _EDITS = edits(
        **OF_LEADS,
        backend=BACKENDS,
        scheme=("internal", "internet-facing"),
        certificate=("", "named", SHARED_SECRET, "missing"),
        secure_port=(443, 8443),
        redirects=(False, True, True),
        state=("working", "working", "paused"),
    )

    @rule(edit=_EDITS, trouble=TROUBLES, seconds=SECONDS)
    def edit(self, edit, trouble, seconds):
        self.change({"gw": edit}, trouble, seconds)


MACHINES = Ingresses, Services, Gateways


@pytest.mark.parametrize("machine", MACHINES)
def test_the_guarantees_hold_along_the_whole_path(machine, number=1, examples=3):
    run_state_machine_as_test(
        seed(number)(machine), settings=settings(SETTINGS, max_examples=examples, stateful_step_count=6)
    )
