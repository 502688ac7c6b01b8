"""Carries out a plan. Each write is entered in the live tables at once, so a pass that ends early loses nothing."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from pkg.aws.errors import AwsError
from pkg.aws.inventory import Inventory
from pkg.aws.targets import TargetInventory
from pkg.deploy import apply_balancers as balancers
from pkg.deploy import apply_groups as groups
from pkg.deploy import apply_listeners as listeners
from pkg.deploy.plan import Change, Create, Delete, Plan, Reorder
from pkg.deploy.site import Refused, Site
from pkg.k8s.api import ApiError
from pkg.k8s.bindings import BINDING, Binding
from pkg.k8s.meta import Json
from pkg.model.problems import ConfigError
from pkg.model.routing import Rule
from pkg.model.stack import BACKEND_GROUP, BindingTemplate, Listener, LoadBalancer, SecurityGroup, TargetGroup
from pkg.networking.backend_group import BackendGroup
from pkg.runtime.cache import Caches
from pkg.runtime.priority import RequeueAfter
from pkg.runtime.writer import Writer


@dataclass(frozen=True)
class Applier:
    inventory: Inventory
    targets: TargetInventory
    backend_group: BackendGroup
    writer: Writer
    caches: Caches

    def apply(self, site: Site, plan: Plan, made: Callable[[Change[Any]], None]) -> None:
        """`made` hears of each change as soon as it is made."""
        new_groups: Plan = [
            change for change in plan if isinstance(change, Create) and isinstance(change.resource, TargetGroup)
        ]
        for change in plan:
            if new_groups and change is new_groups[0]:
                self._create_groups(site, new_groups, made)
            elif not (isinstance(change, Create) and isinstance(change.resource, TargetGroup)):
                with _explained(site, change):
                    self._apply(site, change)
                made(change)

    def _create_groups(self, site: Site, changes: Plan, made: Callable[[Change[Any]], None]) -> None:
        answers: list[tuple[TargetGroup, Json]] = []
        for change in changes:
            with _explained(site, change):
                answers.append((change.resource, groups.create_group(site, change.resource)))
        groups.adopt_groups(site, answers, self.targets)
        for change in changes:
            with _explained(site, change):
                site.set_attributes(site.arn(change.resource.arn), change.resource.attributes)
            made(change)

    def _apply(self, site: Site, change: Change[Any]) -> None:
        resource, new = change.resource, isinstance(change, Create)
        if isinstance(change, Delete):
            self._delete(site, resource)
        elif isinstance(change, Reorder):
            listeners.reorder_rules(site, resource)
        elif isinstance(resource, Rule):
            (listeners.create_rule if new else listeners.update_rule)(site, change)
        elif isinstance(resource, Listener):
            (listeners.create_listener if new else listeners.update_listener)(site, change)
        elif isinstance(resource, TargetGroup):
            groups.update_group(site, change)
        elif isinstance(resource, BindingTemplate):
            groups.write_binding(site, self.writer, resource, None if new else self.caches[BINDING].get(change.name))
        elif isinstance(resource, LoadBalancer) and new:
            balancers.create_balancer(site, resource, self.inventory.has_balancer_named(resource.name))
        elif isinstance(resource, LoadBalancer):
            balancers.update_balancer(site, resource)
        elif resource.arn == BACKEND_GROUP:
            site.arns[BACKEND_GROUP] = self.backend_group.create()
        else:
            (balancers.create_security_group if new else balancers.update_security_group)(site, resource)

    def _delete(
        self, site: Site, resource: Rule | Listener | LoadBalancer | TargetGroup | SecurityGroup | Binding
    ) -> None:
        if isinstance(resource, Binding):
            self.writer.delete(BINDING, resource.object_name, resource.metadata.uid)
        elif isinstance(resource, LoadBalancer):
            balancers.delete_balancer(site, resource)
        elif isinstance(resource, SecurityGroup):
            site.delete("ec2", "DeleteSecurityGroup", resource.arn, "GroupId")
        else:
            kind = type(resource).__name__
            site.delete("elbv2", f"Delete{kind}", resource.arn, f"{kind}Arn")
            self.targets.forget(resource.arn)


@contextlib.contextmanager
def _explained(site: Site, change: Change[Any]) -> Iterator[None]:
    try:
        yield
    except AwsError as error:
        if error.code == "TooManyRules" and site.live.rule_limit != len(site.live.rules):
            site.live.rule_limit = len(site.live.rules)
            raise RequeueAfter(0, "planning again, within the quota of rules") from error
        if error.refused and not isinstance(change, Delete):
            remedy = "Have the quota raised, or use fewer" if error.over_quota else "Correct the setting that it names"
            raise Refused(ConfigError(f"AWS refused to {change}: {error}", remedy), change.owner) from error
        raise
    except ApiError as error:
        if error.status in (400, 403, 422) and change.owner:
            raise Refused(
                ConfigError(f"the API server refused to {change}: {error}", "Correct that"), change.owner
            ) from error
        raise
