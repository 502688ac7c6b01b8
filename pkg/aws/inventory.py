"""What exists in AWS, for all stacks.

It is read in bulk once per leadership, and from then on kept current by our own writes. So the calls for a change grow
with the change, not with the account. A stack is read afresh by the audit, after an error, and before a deletion.
"""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.client import Aws, tag_dict
from pkg.aws.live import LiveStack
from pkg.aws.lookups import BALANCER, GROUP
from pkg.aws.resource_codec import decode_balancer, decode_group, decode_listener
from pkg.aws.rule_codec import decode_rule
from pkg.k8s.meta import Json
from pkg.model.settings import Settings
from pkg.model.stack import CLUSTER_TAG, LEGACY_CLUSTER_TAG, LoadBalancer, SecurityGroup, StackId
from pkg.runtime.priority import Priority, at_least

_PAGE = 400


@dataclass
class _Survey:
    stacks: dict[StackId, LiveStack] = field(default_factory=dict)
    other_balancers: set[str] = field(default_factory=set)

    def stack(self, stack_id: StackId) -> LiveStack:
        return self.stacks.get(stack_id) or self.stacks.setdefault(stack_id, LiveStack(stack_id))


class Inventory:
    def __init__(self, aws: Aws, settings: Settings) -> None:
        self._aws, self._settings = aws, settings
        self._loading = threading.Lock()
        self._survey: _Survey | None = None

    def _loaded(self) -> _Survey:
        if self._survey is None:
            with self._loading, at_least(Priority.EDIT):
                self._survey = self._survey or self._read_all()
        return self._survey

    def stack(self, stack_id: StackId) -> LiveStack:
        """With its listeners and rules. For the worker that holds the stack's key."""
        live = self._loaded().stack(stack_id)
        if live.stale:
            self._read_stack(live)
        if not live.listeners_read:
            self._read_listeners(live)
        return live

    def stacks(self) -> list[LiveStack]:
        """For any thread. Listeners and rules may not have been read."""
        return list(self._loaded().stacks.values())

    def peek(self, stack_id: StackId) -> LiveStack:
        """As it was last read."""
        return self._loaded().stack(stack_id)

    def forget(self, stack_id: StackId) -> None:
        """If it has nothing left."""
        if self._survey and not self.peek(stack_id).has_resources:
            self._survey.stacks.pop(stack_id, None)

    def refresh_state(self, stack_id: StackId, balancer: LoadBalancer) -> LoadBalancer:
        """Whether a new load balancer has become active."""
        for found in lookups.describe(self._aws, BALANCER, [balancer.arn]):
            provisioning = decode_balancer(found, balancer.id, {}).provisioning
            self.peek(stack_id).update(balancer.arn, provisioning=provisioning)
            return replace(balancer, provisioning=provisioning)
        return balancer

    def has_balancer_named(self, name: str) -> bool:
        """Whether the name has been seen on anybody's load balancer."""
        ours = (found.name for live in self.stacks() for found in list(live.balancers.values()))
        return name in self._loaded().other_balancers or name in ours

    def resurvey(self) -> None:
        """Look for resources with our tags that the stacks do not know of. Each finds them when it is next read."""
        known, found = self._loaded(), self._read_all()
        known.other_balancers = found.other_balancers
        for stack_id, fresh in found.stacks.items():
            live = known.stack(stack_id)
            for kind, seen, held in ((BALANCER, fresh.balancers, live.balancers), (GROUP, fresh.groups, live.groups)):
                live.suspects.update((kind, arn) for arn in seen if arn not in held)

    def owner(self, tags: dict[str, str]) -> StackId | None:
        """The stack of this cluster that a resource's tags name."""
        return lookups.stack_of(tags) if lookups.cluster_of(tags) == self._settings.cluster_name else None

    def _read_all(self) -> _Survey:
        survey, vpc = _Survey(), self._settings.aws_vpc_id
        balancers, groups = (
            list(self._aws.list("elbv2", f"Describe{kind}s", f"{kind}s", PageSize=_PAGE)) for kind in (BALANCER, GROUP)
        )
        arns = [found["LoadBalancerArn"] for found in balancers if found.get("VpcId") == vpc]
        arns += [found["TargetGroupArn"] for found in groups if found.get("VpcId") == vpc]
        tags = self._tagged() if self._settings.enabled("EnableRGTAPI") else lookups.tags_of(self._aws, arns)
        security_groups = lookups.security_groups(self._aws, vpc, {"tag-key": [CLUSTER_TAG, LEGACY_CLUSTER_TAG]})
        self._sort_into(survey, balancers, groups, {arn: tags[arn] for arn in arns if arn in tags}, security_groups)
        return survey

    def _tagged(self) -> dict[str, dict[str, str]]:
        return {
            found["ResourceARN"]: tag_dict(found["Tags"])
            for key in (CLUSTER_TAG, LEGACY_CLUSTER_TAG)
            for found in self._aws.list(
                "resourcegroupstaggingapi",
                "GetResources",
                "ResourceTagMappingList",
                TagFilters=[{"Key": key, "Values": [self._settings.cluster_name]}],
                ResourceTypeFilters=["elasticloadbalancing:loadbalancer", "elasticloadbalancing:targetgroup"],
            )
        }

    def _sort_into(
        self,
        survey: _Survey,
        balancers: Iterable[Json],
        groups: Iterable[Json],
        tags: dict[str, dict[str, str]],
        security_groups: Iterable[SecurityGroup],
    ) -> None:
        for found in balancers:
            its_tags = tags.get(arn := found["LoadBalancerArn"], {})
            if owner := self.owner(its_tags):
                survey.stack(owner).balancers[arn] = decode_balancer(found, its_tags[owner.resource_tag], its_tags)
            else:
                survey.other_balancers.add(found["LoadBalancerName"])
        for found in groups:
            its_tags = tags.get(arn := found["TargetGroupArn"], {})
            if owner := self.owner(its_tags):
                survey.stack(owner).groups[arn] = decode_group(found, its_tags[owner.resource_tag], its_tags)
        for group in security_groups:
            if owner := self.owner(group.tags):
                survey.stack(owner).security_groups[group.arn] = replace(group, id=group.tags[owner.resource_tag])

    def _read_stack(self, live: LiveStack) -> None:
        suspects = set(live.suspects)
        keys = {kind: {key for its_kind, key in suspects if its_kind == kind} for kind in (BALANCER, GROUP)}
        balancers = lookups.describe(self._aws, BALANCER, keys[BALANCER] | live.balancers.keys())
        groups = lookups.describe(self._aws, GROUP, keys[GROUP] | live.groups.keys())
        arns = [found["LoadBalancerArn"] for found in balancers] + [found["TargetGroupArn"] for found in groups]
        stack_tag = {f"tag:{live.id.prefix}/stack": (live.id.name,)}
        security_groups = lookups.security_groups(self._aws, self._settings.aws_vpc_id, {**stack_tag})
        survey = _Survey()
        self._sort_into(survey, balancers, groups, lookups.tags_of(self._aws, arns), security_groups)
        fresh = survey.stack(live.id)
        live.balancers, live.groups, live.security_groups = fresh.balancers, fresh.groups, fresh.security_groups
        live.suspects -= suspects
        live.stale, live.listeners_read, live.reads = False, False, live.reads + 1

    def _read_listeners(self, live: LiveStack) -> None:
        aws, listeners, rules, parents = self._aws, {}, {}, {}
        live.stale = True  # until this has gone through: the load balancer may have vanished
        for balancer_arn, balancer in live.balancers.items():
            for found in aws.list(
                "elbv2", "DescribeListeners", "Listeners", LoadBalancerArn=balancer_arn, PageSize=_PAGE
            ):
                arn = found["ListenerArn"]
                listeners[arn], parents[arn] = found, balancer_arn
                if balancer.type == "application":
                    for rule in aws.list("elbv2", "DescribeRules", "Rules", ListenerArn=arn, PageSize=_PAGE):
                        if not rule["IsDefault"]:
                            rules[rule["RuleArn"]], parents[rule["RuleArn"]] = rule, arn
        tags = lookups.tags_of(aws, [*listeners, *rules]) if self._settings.enabled("ListenerRulesTagging") else {}
        live.listeners = {
            arn: replace(decode_listener(found, tags.get(arn, {})), extra_certificates=self._extra_certificates(found))
            for arn, found in listeners.items()
        }
        live.rules = {arn: decode_rule(found, tags.get(arn, {})) for arn, found in rules.items()}
        live.parents, live.listeners_read, live.stale = parents, True, False

    def _extra_certificates(self, listener: Json) -> tuple[str, ...]:
        if not listener.get("Certificates"):
            return ()
        found = self._aws.list(
            "elbv2", "DescribeListenerCertificates", "Certificates", ListenerArn=listener["ListenerArn"]
        )
        return tuple(sorted(item["CertificateArn"] for item in found if not item.get("IsDefault")))
