"""Writes to target groups, and to the bindings that fill them."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.client import tag_list
from pkg.aws.errors import AwsError
from pkg.aws.lookups import GROUP
from pkg.aws.resource_codec import decode_group, encode_health_check
from pkg.aws.targets import Placement, TargetInventory, encode_targets
from pkg.deploy.matching import resolve_spec, resolve_targets
from pkg.deploy.plan import Change
from pkg.deploy.site import Site
from pkg.k8s.api import ApiError, merge_patch
from pkg.k8s.bindings import BINDING, Binding
from pkg.k8s.meta import Json
from pkg.model.stack import PROXY_PROTOCOL, BindingTemplate, TargetGroup
from pkg.runtime.priority import RequeueAfter
from pkg.runtime.writer import Writer


def create_group(site: Site, group: TargetGroup) -> Json:
    """The answer is not to be trusted until `adopt_groups` has seen its tags."""
    site.live.suspects.add((GROUP, group.name))
    try:
        found: Json = site.aws.elb(
            "CreateTargetGroup",
            Name=group.name,
            TargetType=group.target_type,
            Protocol=group.protocol,
            ProtocolVersion=group.protocol_version,
            Port=group.port,
            VpcId=site.settings.aws_vpc_id,
            IpAddressType=None if group.ip_address_type == "ipv4" else group.ip_address_type,
            TargetControlPort=group.control_port,
            Tags=tag_list(group.tags),
            **encode_health_check(group.health_check),
        )["TargetGroups"][0]
    except AwsError as error:
        if error.code == "DuplicateTargetGroupName":
            for other in lookups.describe(site.aws, GROUP, [group.name]):
                arn = other["TargetGroupArn"]
                site.check_owner(
                    "target group", group.name, arn, lookups.tags_of(site.aws, [arn]).get(arn), group.owner
                )
        raise
    site.created(group.arn, found["TargetGroupArn"])
    return found


def adopt_groups(site: Site, made: Sequence[tuple[TargetGroup, Json]], targets: TargetInventory) -> None:
    """One call tells whose twenty groups are."""
    tags = lookups.tags_of(site.aws, [found["TargetGroupArn"] for _, found in made])
    for group, found in made:
        arn = found["TargetGroupArn"]
        site.check_owner("target group", group.name, arn, tags.get(arn), group.owner)
        defaults = None if group.protocol_version else {PROXY_PROTOCOL: "false"}
        empty = () if group.target_type == "alb" else None
        site.live.groups[arn] = replace(
            decode_group(found, group.id, tags[arn]), attributes=defaults, balancer_targets=empty
        )
        site.live.suspects.discard((GROUP, group.name))
        if targets.known(arn) is None and not found.get("LoadBalancerArns"):
            targets.created(arn)


def update_group(site: Site, change: Change[TargetGroup]) -> None:
    group, arn = change.resource, site.arn(change.resource.arn)
    if change.touches("health_check"):
        found = site.elb("ModifyTargetGroup", TargetGroupArn=arn, **encode_health_check(group.health_check))
        site.live.update(arn, health_check=decode_group(found["TargetGroups"][0], group.id, {}).health_check)
    if change.touches("tags"):
        site.retag(arn, group.tags)
    if change.touches("attributes"):
        site.set_attributes(arn, group.attributes)
    if change.touches("balancer_targets"):
        old, new = (
            site.live.groups[arn].balancer_targets or (),
            resolve_targets(group.balancer_targets or (), site.arns),
        )
        for operation, targets in (
            ("DeregisterTargets", set(old) - set(new)),
            ("RegisterTargets", set(new) - set(old)),
        ):
            if targets:  # such a group holds one target at a time
                site.elb(operation, TargetGroupArn=arn, Targets=encode_targets(dict.fromkeys(targets, Placement())))
        site.live.update(arn, balancer_targets=new)


def write_binding(site: Site, writer: Writer, template: BindingTemplate, old: Binding | None) -> None:
    spec = msgspec.to_builtins(resolve_spec(template.spec, site.arns))
    metadata = {"labels": template.labels, "annotations": template.annotations}
    if old:
        writer.patch(BINDING, old, {"metadata": metadata, "spec": merge_patch(msgspec.to_builtins(old.spec), spec)})
        return
    try:
        writer.create(
            BINDING, {"metadata": metadata | {"namespace": template.namespace, "name": template.name}, "spec": spec}
        )
    except ApiError as error:
        if error.status == 409:
            raise RequeueAfter(1, f"an earlier binding {template.name} is still there") from error
        raise
