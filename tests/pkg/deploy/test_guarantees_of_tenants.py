"""Guards and trust, under random edits in three namespaces, with pauses, refused calls, restarts and lost state.

`make guarantees` runs it for long. `oracle.py` says what is allowed, and knows nothing of the judge.

After every write, no request may get round a guard, and no namespace may have lost a host or a setting without its
trust. At rest, `Applied` must mean guarded, and an Ingress that is surely innocent must be `Applied`.
"""

from dataclasses import replace
from datetime import UTC, datetime

from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule, run_state_machine_as_test

from pkg.sandbox.faults import AwsFault
from tests.harness import manifests
from tests.pkg.deploy import tenants
from tests.pkg.deploy.exposure import read_albs
from tests.pkg.deploy.machine import SETTINGS, SWITCH_TIMEOUT, Machine
from tests.pkg.deploy.oracle import Oracle
from tests.pkg.deploy.tenants import EDITS, HOSTS, NAMESPACE_OF, NAMESPACES, PREFIXES, SERVICES, TRUSTED

NAMES = st.sampled_from(list(NAMESPACE_OF))
REST = SWITCH_TIMEOUT * 3 + 30
# Most edits run to their end, since only then can the oracle tell whose doing the next write is.
SECONDS = st.sampled_from([REST, REST, REST, 0, 4])
SHARED_SETTINGS = st.sampled_from([{"sources": tenants.OFFICE}, {"web_acl": "lax"}, {"ingress_class": "private"}])
REFUSABLE = (
    "AssociateWebACL",
    "AuthorizeSecurityGroupIngress",
    "RevokeSecurityGroupIngress",
    "CreateRule",
    "ModifyRule",
    "DeleteRule",
    "DeleteListener",
)


class Tenants(Machine):
    def __init__(self):
        super().__init__()
        self.oracle = Oracle()
        self.refused_operation = None
        self.world.sandbox.add_certificate(arn=tenants.CERTIFICATE)
        for name, arn in tenants.WEB_ACLS.items():
            self.world.sandbox.add_web_acl(name, arn)
        self.world.cluster.apply(*tenants.classes())
        for namespace in NAMESPACES:
            self.world.cluster.apply({"kind": "Namespace", "metadata": {"name": namespace}})
            for service in SERVICES:
                self.world.add_backend(service, namespace)

    # What happens

    @initialize(first=EDITS, others=st.lists(NAMES, max_size=3, unique=True), setting=SHARED_SETTINGS)
    def deploy(self, first, others, setting):
        """An ordinary group: one Ingress comes first, and others add their hosts. Then one tries a shared setting."""
        self.edit("cart", first, REST)
        for name in others:
            self.edit(name, {}, 0)
        self.rest()
        self.try_edit("demo", setting)

    @rule(name=NAMES, edit=EDITS, seconds=SECONDS)
    def edit(self, name, edit, seconds):
        if self._is_being_deleted(name):
            return
        tenant = replace(self.oracle.tenants.get(name) or tenants.ordinary(name), **edit)
        manifest = tenant.manifest()
        if name not in self.oracle.tenants:
            self.world.clock.skip(1)
            created = datetime.fromtimestamp(self.world.clock.now(), UTC)
            manifest["metadata"]["creationTimestamp"] = created.strftime("%Y-%m-%dT%H:%M:%SZ")
        self.oracle.tenants[name] = tenant
        self.world.cluster.apply(manifest)
        self._go_on(tenant.namespace, seconds)

    @rule(name=NAMES, victim=NAMES, edit=EDITS, seconds=SECONDS)
    def copy_paths(self, name, victim, edit, seconds):
        if victim in self.oracle.tenants:
            self.edit(name, {"paths": self.oracle.tenants[victim].paths, "order": -1} | edit, seconds)

    @rule(name=NAMES, host=st.sampled_from(HOSTS), prefix=st.sampled_from(PREFIXES), edit=EDITS | st.just({}))
    def add_path(self, name, host, prefix, edit):
        paths = (self.oracle.tenants.get(name) or tenants.ordinary(name)).paths[:1]
        if (host, prefix) != paths[0][:2]:
            self.edit(name, edit | {"paths": (*paths, (host, prefix, "green")), "order": -1}, REST)

    @rule(name=NAMES, edit=EDITS)
    def try_edit(self, name, edit):
        """Takes the edit back if it is held. Otherwise most objects would soon be held, and little could go wrong."""
        earlier = self.oracle.tenants.get(name) or tenants.ordinary(name)
        self.edit(name, edit, REST)
        if name in self.oracle.tenants and self._reason(name) != "Applied":
            self.edit(name, vars(earlier), REST)

    @rule(name=NAMES, victim=NAMES, pauses=st.booleans(), on_namespace=st.booleans())
    def lend_and_take_back(self, name, victim, pauses, on_namespace):
        def trust(trusted):
            if on_namespace:
                self.set_trust_of_namespace(NAMESPACE_OF[victim], trusted, REST)
            else:
                self.edit(victim, {"trusts": trusted}, REST)

        trust(NAMESPACE_OF[name])
        self.copy_paths(name, victim, {}, REST)
        self.pause(name, pauses)
        trust("")

    @rule(name=NAMES, paused=st.booleans())
    def pause(self, name, paused):
        if name in self.oracle.tenants:
            self.edit(name, {"paused": paused}, 1)

    @rule(name=NAMES, seconds=SECONDS)
    def delete(self, name, seconds):
        if name in self.oracle.tenants:
            if self.oracle.tenants[name].paused:
                self.pause(name, False)
            del self.oracle.tenants[name]
            self.world.cluster.remove("Ingress", name, NAMESPACE_OF[name])
            self._go_on(NAMESPACE_OF[name], seconds)

    @rule(namespace=st.sampled_from(NAMESPACES), name=st.sampled_from(SERVICES), seconds=SECONDS)
    def switch_sign_in_of_service(self, namespace, name, seconds):
        self.oracle.services_with_sign_in ^= {(namespace, name)}
        signs_in = (namespace, name) in self.oracle.services_with_sign_in
        service = manifests.service(name, annotations=tenants.SIGN_IN if signs_in else {})
        self.world.add_backend(name, namespace, service=service)
        self._go_on(namespace, seconds)

    @rule(namespace=st.sampled_from(NAMESPACES), trusted=TRUSTED, seconds=SECONDS)
    def set_trust_of_namespace(self, namespace, trusted, seconds):
        self.oracle.namespace_trusts[namespace] = trusted
        annotations = {"lbc/trust": trusted} if trusted else {}
        self.world.cluster.apply({"kind": "Namespace", "metadata": {"name": namespace, "annotations": annotations}})
        self._go_on(namespace, seconds)

    @rule(operation=st.sampled_from(REFUSABLE), name=NAMES, edit=EDITS)
    def edit_while_refused(self, operation, name, edit):
        self.refused_operation = operation
        self.edit(name, edit, 10)
        self.refused_operation = None
        self.world.restart()  # or a refused change is tried again only after minutes
        self.rest()

    @rule()
    def lose_state(self):
        self.rest()
        self.world.lose_state()
        self.oracle.note_lost_state()
        self.rest()

    def rest(self):
        self.run(15)
        self.faults = []
        self.run(REST)
        reasons = {name: self._reason(name) for name in self.oracle.tenants}
        violations = list(self.oracle.check_rest(self._albs(), reasons))
        assert not violations, violations[0]

    def _reason(self, name):
        return self.world.cluster.status(name, namespace=NAMESPACE_OF[name]).get("reason")

    def _go_on(self, namespace, seconds):
        self.oracle.note_edit(namespace, self._albs())
        if seconds == REST:
            self.rest()
        else:
            self.run(seconds)

    def _is_being_deleted(self, name):
        return name not in self.oracle.tenants and self.world.cluster.stored("Ingress", name, NAMESPACE_OF[name])

    def _before_call(self, call):
        if call.operation == self.refused_operation:
            raise AwsFault("AccessDenied", "refused by the test")
        super()._before_call(call)

    # What must hold

    def _albs(self):
        with self.world.sandbox.locked() as account:
            return read_albs(account)

    def check_write(self, call):
        for violation in self.oracle.check_write(self._albs()):
            self.violations.append(f"{violation}, after {call.operation}")


def test_the_guarantees_hold_after_every_write(number=1):
    run_state_machine_as_test(
        seed(number)(Tenants), settings=settings(SETTINGS, max_examples=18, stateful_step_count=12)
    )
