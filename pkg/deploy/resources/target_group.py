"""Target groups, and the one target of a group that leads to an ALB. Bindings fill all others."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.client import Aws, tag_dict, tag_list
from pkg.aws.errors import AwsError
from pkg.aws.targets import encode_targets, read_health
from pkg.deploy.change import Change, Description, FieldChange, Milestone, Stage, Verb, differing, milestones
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.kind import ResourceKind
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.plan.matching import resolve_targets
from pkg.deploy.quotas import Allowance, Quota
from pkg.deploy.resources.settings import attribute_change, tag_changes
from pkg.k8s.meta import Json
from pkg.model.owner import owned_by
from pkg.model.stack import PROXY_PROTOCOL, HealthCheck, StackId, Target, TargetGroup, is_reference
from pkg.model.targets import Placement

DESCRIPTION = Description(
    "target group",
    essentials=("target_type", "protocol"),
    fixed=("target_type", "protocol", "protocol_version", "ip_address_type", "control_port"),
)
_PROXY_RISK = "Proxy Protocol v2 is switched on or off; targets that are not set up for that drop connections"
_ACCOUNT = Allowance(Quota.TARGET_GROUPS)


def _read_attributes(aws: Aws, arn: str) -> dict[str, str]:
    return tag_dict(aws.elb("DescribeTargetGroupAttributes", TargetGroupArn=arn).get("Attributes"))


def _write_attributes(session: ApplySession, arn: str, attributes: list[Json] | None) -> None:
    session.elb("ModifyTargetGroupAttributes", TargetGroupArn=arn, Attributes=attributes)


def _read_balancer_targets(aws: Aws, arn: str) -> tuple[Target, ...]:
    return tuple(sorted(target for target, health in read_health(aws, arn).items() if health.registered))


class TargetGroups(ResourceKind):
    type = TargetGroup
    details = {"attributes": _read_attributes, "balancer_targets": _read_balancer_targets}

    def survey(self, aws: Aws, vpc_id: str) -> Iterable[TargetGroup]:
        return map(_decode, lookups.describe_all(aws, lookups.GROUP, vpc_id))

    def read(self, aws: Aws, vpc_id: str, stack_id: StackId, known: Collection[str]) -> Iterable[TargetGroup]:
        return map(_decode, lookups.describe(aws, lookups.GROUP, known))

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        live = {group.arn: group for group in comparison.live.target_groups}
        groups = []
        for group in comparison.wanted.target_groups:
            live_tags = live[group.arn].tags if group.arn in live else {}
            groups.append(replace(group, tags=comparison.tags(group.tags, group.id, live_tags)))
        new = [group for group in groups if group.arn not in live]
        yield from map(_creation, new)
        yield from map(_confirmation, new)  # after all creations, so that one call reads the tags of twenty
        for group in groups:
            yield from _updates(comparison, live.get(group.arn), group)
        for group in live.values():
            if group.arn not in comparison.kept_groups:
                yield from _target_changes(comparison, group, replace(group, balancer_targets=()))
                yield _deletion(comparison, group)


def _creation(group: TargetGroup) -> Change:
    """Calls CreateTargetGroup. That is repeated until the group shows our tags, so a plan shows the next step."""
    provides = [(Stage.STEP, group.arn)]
    return Change(
        DESCRIPTION,
        Verb.CREATE,
        group,
        group.name,
        partial(_create, group),
        owners=owned_by(group.owner),
        provides=provides,
        takes={_ACCOUNT: 1},
        hidden=True,
        is_first_half=True,
    )


def _confirmation(group: TargetGroup) -> Change:
    """Checks that the group which CreateTargetGroup has returned is the stack's own."""
    provides = [(Stage.EXISTS, group.arn), (Stage.USABLE, group.arn)]
    follows = [(Stage.STEP, group.arn)]
    return Change(
        DESCRIPTION,
        Verb.CREATE,
        group,
        group.name,
        partial(_confirm, group),
        owners=owned_by(group.owner),
        provides=provides,
        follows=follows,
        part="tags",
    )


def _updates(comparison: Comparison, live: TargetGroup | None, group: TargetGroup) -> Iterator[Change]:
    owners = owned_by(group.owner) or comparison.default_owners
    # A group that does not serve yet gets its settings first. For one that does, they must delay no other change.
    usable = [] if group.arn in comparison.attached_groups else [(Stage.USABLE, group.arn)]
    if live:
        check = differing(live.health_check, group.health_check, group.health_check.__struct_fields__)
        if check:
            old, new = {field.name: field.old for field in check}, {field.name: field.new for field in check}
            fields = (FieldChange("health_check", old, new),)
            yield Change(
                DESCRIPTION,
                Verb.UPDATE,
                group,
                group.name,
                partial(_modify, group),
                fields=fields,
                owners=owners,
                provides=usable,
                follows=[(Stage.ADMITTED, group.arn)],
            )
        yield from tag_changes(DESCRIPTION, live, group, group.name, owners)
    if group.attributes:
        fault = comparison.need_detail(live, "attributes") if live else None
        proxy = group.attributes.get(PROXY_PROTOCOL)
        risk = _PROXY_RISK if live and proxy not in (None, (live.attributes or {}).get(PROXY_PROTOCOL)) else ""
        yield from attribute_change(
            DESCRIPTION,
            live,
            group,
            group.name,
            _write_attributes,
            group.attributes,
            owners=owners,
            provides=usable,
            follows=[(Stage.ADMITTED, group.arn)],
            risk=risk,
            fault=fault,
        )
    yield from _target_changes(comparison, live, group)


def _target_changes(comparison: Comparison, live: TargetGroup | None, group: TargetGroup) -> Iterator[Change]:
    """Registers the ALB in a group of type `alb`, and deregisters the one before it.

    Such a group has one target at a time. The target needs its listener, which cannot go while it is a target.
    """
    if group.target_type != "alb":
        return
    fault = comparison.need_detail(live, "balancer_targets") if live else None
    old = (live.balancer_targets or ()) if live else ()
    wanted = group.balancer_targets or ()
    replaced = {
        (pair.balancer.arn, pair.live.port) for pair in comparison.listener_pairs if pair.live and not pair.wanted
    }
    staying = tuple(target for target in old if target in wanted and (target.id, target.port) not in replaced)
    places = [(target.id, target.port) for target in wanted]
    owners = owned_by(group.owner) or comparison.default_owners
    if going := [target for target in old if target not in staying]:
        # The new target's listener comes first, unless it needs the old one to go.
        independent = [(arn, port) for arn, port in places if (arn, port) not in replaced and not is_reference(arn)]
        follows = milestones(Stage.EXISTS, independent)
        if not wanted:
            follows.append((Stage.RELEASED, group.arn))
        released = [subject for target in going for subject in (target.id, (target.id, target.port))]
        yield Change(
            DESCRIPTION,
            Verb.UPDATE,
            group,
            group.name,
            partial(_set_targets, group.arn, staying),
            fields=(FieldChange("balancer_targets", old, staying),),
            part="deregister",
            risk="the NLB has no target for a while" if wanted else "",
            provides=[(Stage.STEP, (group.arn, "empty")), *milestones(Stage.RELEASED, released)],
            follows=follows,
            takes_away=True,
            owners=owners,
            fault=fault,
        )
    if wanted != staying:
        follows = [(Stage.STEP, (group.arn, "empty")), (Stage.EXISTS, group.arn), *milestones(Stage.EXISTS, places)]
        follows += _new_port_serves(comparison, group)
        fields = (FieldChange("balancer_targets", staying, wanted),)
        apply = partial(_set_targets, group.arn, wanted)
        yield Change(
            DESCRIPTION,
            Verb.UPDATE,
            group,
            group.name,
            apply,
            fields=fields,
            follows=follows,
            owners=owners,
            fault=fault,
        )


def _new_port_serves(comparison: Comparison, group: TargetGroup) -> Iterator[Milestone]:
    """A frontend NLB switches to a new group whatever the ALB answers its checks, so the port must serve first."""
    remaps = comparison.staging.remaps
    for remap in remaps:
        if remap.group == group.arn:
            place = remap.balancer, remap.new.port
            yield from ((Stage.GAINED, place), (Stage.CERTIFIED, place))
            if all(other.old.port != remap.new.port for other in remaps):  # else it admits the NLB today
                yield Stage.WIDENED, place


def _deletion(comparison: Comparison, group: TargetGroup) -> Change:
    observed = comparison.observed
    waits_for = ""
    if any(binding.spec.target_group_arn == group.arn and not binding.cleaned_up for binding in observed.bindings):
        waits_for = "its binding to go"
    elif not comparison.is_teardown:
        health = comparison.reads.health_of(observed, group.arn)
        waits_for = "its targets to drain" if health is None or health.draining else ""
    return Change(
        DESCRIPTION,
        Verb.DELETE,
        group,
        group.name,
        partial(_delete, group.arn),
        owners=comparison.owners_of_leftover(group),
        follows=[(Stage.RELEASED, group.arn), (Stage.STEP, (group.arn, "empty"))],
        frees={_ACCOUNT: 1},
        cleanup=True,
        waits_for=waits_for,
    )


def _decode(described: Json) -> TargetGroup:
    matcher = described.get("Matcher", {})
    return TargetGroup(
        id="",
        name=described["TargetGroupName"],
        target_type=described["TargetType"],
        protocol=described.get("Protocol", ""),
        port=described.get("Port", 0),
        health_check=HealthCheck(
            protocol=described.get("HealthCheckProtocol", ""),
            port=described.get("HealthCheckPort", ""),
            interval=described.get("HealthCheckIntervalSeconds", 0),
            timeout=described.get("HealthCheckTimeoutSeconds", 0),
            healthy_threshold=described.get("HealthyThresholdCount", 0),
            unhealthy_threshold=described.get("UnhealthyThresholdCount", 0),
            path=described.get("HealthCheckPath"),
            http_codes=matcher.get("HttpCode"),
            grpc_codes=matcher.get("GrpcCode"),
        ),
        protocol_version=described.get("ProtocolVersion"),
        ip_address_type=described.get("IpAddressType", "ipv4"),
        control_port=described.get("TargetControlPort"),
        arn=described["TargetGroupArn"],
    )


def _encode_health_check(check: HealthCheck) -> Json:
    matcher = None
    if check.grpc_codes:
        matcher = {"GrpcCode": check.grpc_codes}
    elif check.http_codes:
        matcher = {"HttpCode": check.http_codes}
    return {
        "HealthCheckEnabled": True,
        "HealthCheckProtocol": check.protocol,
        "HealthCheckPort": check.port,
        "HealthCheckPath": check.path,
        "HealthCheckIntervalSeconds": check.interval,
        "HealthCheckTimeoutSeconds": check.timeout,
        "HealthyThresholdCount": check.healthy_threshold,
        "UnhealthyThresholdCount": check.unhealthy_threshold,
        "Matcher": matcher,
    }


def _create(group: TargetGroup, session: ApplySession) -> None:
    try:
        with session.creating(group):
            answer = session.aws.elb(
                "CreateTargetGroup",
                Name=group.name,
                TargetType=group.target_type,
                Protocol=group.protocol,
                ProtocolVersion=group.protocol_version,
                Port=group.port,
                VpcId=session.settings.aws_vpc_id,
                IpAddressType=None if group.ip_address_type == "ipv4" else group.ip_address_type,
                TargetControlPort=group.control_port,
                Tags=tag_list(group.tags),
                **_encode_health_check(group.health_check),
            )
    except AwsError as error:
        if error.code == "DuplicateTargetGroupName":
            session.check_name(DESCRIPTION.noun, lookups.GROUP, group)
        raise
    # What AWS gives a new group is known, and costs no read.
    attributes = None if group.protocol_version else {PROXY_PROTOCOL: "false"}
    targets = () if group.target_type == "alb" else None
    created = _decode(answer["TargetGroups"][0])
    session.unconfirmed[group.arn] = replace(created, attributes=attributes, balancer_targets=targets)
    if answer["TargetGroups"][0].get("LoadBalancerArns"):
        session.in_use.add(created.arn)


def _confirm(group: TargetGroup, session: ApplySession) -> None:
    arn = session.confirm_created(DESCRIPTION.noun, group).arn
    if session.targets.known(arn) is None and arn not in session.in_use:
        session.targets.created(arn)


def _modify(group: TargetGroup, session: ApplySession) -> None:
    answer = session.elb("ModifyTargetGroup", TargetGroupArn=group.arn, **_encode_health_check(group.health_check))
    session.live.update(group.arn, health_check=_decode(answer["TargetGroups"][0]).health_check)


def _set_targets(reference: str, targets: tuple[Target, ...], session: ApplySession) -> None:
    arn = session.arn(reference)
    old, new = session.live.get(arn).balancer_targets or (), resolve_targets(targets, session.arns)
    if going := dict.fromkeys(set(old) - set(new), Placement()):
        session.elb("DeregisterTargets", TargetGroupArn=arn, Targets=encode_targets(going))
    if coming := dict.fromkeys(set(new) - set(old), Placement()):
        session.elb("RegisterTargets", TargetGroupArn=arn, Targets=encode_targets(coming))
    session.live.update(arn, balancer_targets=new)


def _delete(arn: str, session: ApplySession) -> None:
    with session.deleting(arn):
        session.aws.elb("DeleteTargetGroup", TargetGroupArn=arn)
    session.targets.forget(arn)
