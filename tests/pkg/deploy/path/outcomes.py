"""What must hold once a site is applied, besides that it serves."""

from pkg.k8s.bindings import BINDING
from pkg.k8s.core import CONFIG_MAP
from tests.harness.journeys import Address
from tests.pkg.deploy.path.sites import ATTRIBUTES


def check_attribute(world, site):
    """It has the value that is asked for, or else AWS's default."""
    address = Address(site.addresses(world.cluster.stored(site.kind, site.name))[0])
    with world.sandbox.locked() as account:
        (arn,) = address.balancers(account, None)
        balancer = account.load_balancers[arn]
        key, default, asked = ATTRIBUTES[balancer.description["Type"]]
        assert balancer.attributes.get(key, default) == (asked if site.attribute else default), f"{key} of {site}"


def check_nothing_is_left_over(world, sites):
    """No load balancer, target group, certificate, security group or ledger outlives its use, or is there twice."""
    shown = {address for site in sites for address in site.addresses(world.cluster.stored(site.kind, site.name))}
    with world.sandbox.locked() as account:
        assert {balancer.description["DNSName"].lower() for balancer in account.load_balancers.values()} == shown
        assert all(group.load_balancer for group in account.target_groups.values())
        made = [certificate for arn, certificate in account.certificates.items() if account.tags.of(arn)]
        assert all(certificate.users for certificate in made), "a certificate is unused"
        assert all(
            len(balancer.description.get("SecurityGroups", ())) <= 2 for balancer in account.load_balancers.values()
        )
    shared = [binding for binding in world.cluster.caches[BINDING].all() if binding.spec.multi_cluster_target_group]
    ledgers = {key for key in world.cluster.keys(CONFIG_MAP) if "/aws-lbc-targets-" in key}
    assert ledgers == {f"{binding.namespace}/aws-lbc-targets-{binding.name}" for binding in shared}


class OtherCluster:
    """It has a target in each multi-cluster group. That stays for as long as the group is one, and no longer."""

    def __init__(self, world):
        self._world = world
        self._address = world.sandbox.assign_pod_ip(world.sandbox.nodes[1].name)
        self._groups = set()
        self._unshared = set()  # those that have been seen with a binding that is not multi-cluster
        world.cluster.after_write.append(self._note_bindings)

    def _bindings(self):
        return {binding.spec.target_group_arn: binding for binding in self._world.cluster.caches[BINDING].all()}

    def _note_bindings(self):
        bindings = self._bindings() if self._groups else {}
        self._unshared |= {arn for arn, binding in bindings.items() if not binding.spec.multi_cluster_target_group}

    def register_targets(self):
        self._unshared = set()
        self._groups = {arn for arn, binding in self._bindings().items() if binding.spec.multi_cluster_target_group}
        for arn in self._groups:
            self._world.aws.elb("RegisterTargets", TargetGroupArn=arn, Targets=[{"Id": self._address, "Port": 8080}])

    def forget(self):
        self._groups = set()

    def check(self):
        for arn, binding in self._bindings().items():
            is_there = self._address in self._world.aws.targets(arn)
            if not binding.spec.multi_cluster_target_group:
                assert not is_there, "another cluster's target stays in a group that is not shared"
            elif arn in self._groups - self._unshared:
                assert is_there, "another cluster's target has been taken out of a shared group"
