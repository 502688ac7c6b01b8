"""Global Accelerators. Their listeners and endpoint groups have a module of their own."""

from collections.abc import Collection, Iterator
from functools import partial

from msgspec.structs import replace

from pkg.aws.client import Aws, tag_dict, tag_list
from pkg.aws.errors import AwsError
from pkg.deploy.change import Change, Description, FieldChange, Stage, Verb, differing, waiting_for
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.kind import ResourceKind
from pkg.deploy.observe.observed import Observed
from pkg.deploy.plan.comparison import Comparison
from pkg.k8s.meta import Json
from pkg.model.accelerator import DEPLOYED, REGION_TAG, Accelerator
from pkg.model.stack import Stack, StackId, reference

DESCRIPTION = Description("accelerator", essentials=("ip_address_type",))
SERVICE = "globalaccelerator"


class Accelerators(ResourceKind):
    type = Accelerator
    details = {"status": lambda aws, arn: _describe(aws, arn).status}

    def survey(self, aws: Aws, vpc_id: str) -> Iterator[Accelerator]:
        """Lists this Region's accelerators. They are global, and a cluster in another Region may have our name."""
        for listed in _list(aws):
            accelerator = _with_tags(aws, _decode(listed))
            if accelerator.tags.get(REGION_TAG, aws.region) == aws.region:
                yield accelerator

    def read(self, aws: Aws, vpc_id: str, stack_id: StackId, known: Collection[str]) -> Iterator[Accelerator]:
        if not all(key.startswith("arn:") for key in known):  # a name is of one whose creation gave no answer
            yield from self.survey(aws, vpc_id)
            return
        for arn in known:
            try:
                yield _with_tags(aws, _describe(aws, arn))
            except AwsError as error:
                if not error.not_found:
                    raise

    def counterparts(self, wanted: Stack, observed: Observed) -> dict[str, str]:
        """Pairs the stack's one accelerator with the first live one. A second, left by a lost answer, is deleted."""
        return {reference(accelerator.id): accelerator.arn for accelerator in observed.live.of(Accelerator)[:1]}

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        live = {accelerator.arn: accelerator for accelerator in comparison.live.of(Accelerator)}
        for accelerator in live.values():
            if accelerator.status != DEPLOYED:
                comparison.need_detail(accelerator, "status", afresh=True)
        for wanted in comparison.wanted.of(Accelerator):
            old = live.pop(wanted.arn, None)
            wanted = replace(wanted, tags=comparison.tags(wanted.tags, wanted.id, old.tags if old else {}))
            if old:
                yield from _updates(comparison, old, wanted)
            else:
                provides = [(Stage.EXISTS, wanted.arn), (Stage.USABLE, wanted.arn)]
                yield Change(
                    DESCRIPTION,
                    Verb.CREATE,
                    wanted,
                    wanted.name,
                    partial(_create, wanted),
                    owners=comparison.objects,
                    provides=provides,
                )
        for accelerator in live.values():
            yield from _deletion(comparison, accelerator)


def _updates(comparison: Comparison, live: Accelerator, wanted: Accelerator) -> Iterator[Change]:
    if fields := differing(live, wanted, ("name", "ip_address_type", "enabled")):
        # A dual-stack accelerator takes only dual-stack endpoints.
        changes_type = live.ip_address_type != wanted.ip_address_type
        to_dual_stack = changes_type and wanted.ip_address_type == "DUAL_STACK"
        loses_ipv6 = changes_type and live.ip_address_type == "DUAL_STACK"
        yield Change(
            DESCRIPTION,
            Verb.UPDATE,
            wanted,
            wanted.name,
            partial(_update, wanted),
            owners=comparison.objects,
            fields=fields,
            risk="its IPv6 addresses are given up" if loses_ipv6 else "",
            provides=[] if to_dual_stack else [(Stage.USABLE, live.arn)],
            follows=[(Stage.ROUTED, live.arn)] if to_dual_stack else [],
        )
    if live.tags != wanted.tags:
        fields = (FieldChange("tags", live.tags, wanted.tags),)
        apply = partial(_retag, live.arn, wanted.tags)
        yield Change(
            DESCRIPTION,
            Verb.UPDATE,
            wanted,
            wanted.name,
            apply,
            owners=comparison.objects,
            fields=fields,
            optional=True,
        )
    if live.status != DEPLOYED:
        yield waiting_for("AWS to deploy the accelerator", DESCRIPTION, live, comparison.objects, optional=True)


def _deletion(comparison: Comparison, live: Accelerator) -> Iterator[Change]:
    """Disables the accelerator, and deletes it once AWS has deployed that."""
    if live.enabled:
        yield Change(
            DESCRIPTION,
            Verb.UPDATE,
            live,
            live.name,
            partial(_update, replace(live, enabled=False)),
            owners=comparison.objects,
            fields=(FieldChange("enabled", True, False),),
            provides=[(Stage.USABLE, live.arn)],
            takes_away=True,
            hidden=True,
        )
    yield Change(
        DESCRIPTION,
        Verb.DELETE,
        live,
        live.name,
        partial(_delete, live.arn),
        owners=comparison.objects,
        risk="all its traffic stops, and its addresses are given up",
        follows=[(Stage.USABLE, live.arn), (Stage.ROUTED, live.arn)],
        waits_for="AWS to disable the accelerator" if live.enabled or live.status != DEPLOYED else "",
    )


def _decode(described: Json) -> Accelerator:
    return Accelerator(
        id="",
        name=described["Name"],
        ip_address_type=described.get("IpAddressType", "IPV4"),
        enabled=described["Enabled"],
        arn=described["AcceleratorArn"],
        status=described["Status"],
        dns_name=described.get("DnsName", ""),
        dual_stack_dns_name=described.get("DualStackDnsName", ""),
        addresses={ip_set["IpAddressFamily"]: tuple(ip_set["IpAddresses"]) for ip_set in described.get("IpSets", ())},
    )


def _describe(aws: Aws, arn: str) -> Accelerator:
    try:
        return _decode(aws.call(SERVICE, "DescribeAccelerator", AcceleratorArn=arn)["Accelerator"])
    except AwsError as error:
        # The policy allows this call by the accelerator's tags, and one that has gone has none.
        if error.denied and arn not in (listed["AcceleratorArn"] for listed in _list(aws)):
            raise AwsError(SERVICE, error.operation, "AcceleratorNotFoundException", f"{arn} has gone") from None
        raise


def _list(aws: Aws) -> Iterator[Json]:
    return aws.list(SERVICE, "ListAccelerators", "Accelerators", MaxResults=100)


def _with_tags(aws: Aws, accelerator: Accelerator) -> Accelerator:
    answer = aws.call(SERVICE, "ListTagsForResource", ResourceArn=accelerator.arn)
    return replace(accelerator, tags=tag_dict(answer.get("Tags")))


def _create(wanted: Accelerator, session: ApplySession) -> None:
    with session.creating(wanted):
        answer = session.call(
            SERVICE,
            "CreateAccelerator",
            Name=wanted.name,
            IpAddressType=wanted.ip_address_type,
            IpAddresses=list(wanted.own_addresses) or None,
            Enabled=True,
            IdempotencyToken=wanted.token,
            Tags=tag_list(wanted.tags),
        )
    del session.live.possibly_created[Accelerator, wanted.name]
    session.created(wanted.arn, replace(_decode(answer["Accelerator"]), id=wanted.id, tags=wanted.tags))


def _update(wanted: Accelerator, session: ApplySession) -> None:
    request = {"Name": wanted.name, "IpAddressType": wanted.ip_address_type, "Enabled": wanted.enabled}
    answer = session.call(SERVICE, "UpdateAccelerator", AcceleratorArn=wanted.arn, **request)
    old = session.live.get(wanted.arn)
    session.live.put(replace(_decode(answer["Accelerator"]), id=old.id, tags=old.tags))


def _retag(arn: str, tags: dict[str, str], session: ApplySession) -> None:
    old: dict[str, str] = session.live.get(arn).tags
    if removed := sorted(old.keys() - tags.keys()):
        session.call(SERVICE, "UntagResource", ResourceArn=arn, TagKeys=removed)
    if added := tag_list(dict(tags.items() - old.items())):
        session.call(SERVICE, "TagResource", ResourceArn=arn, Tags=added)
    session.live.update(arn, tags=tags)


def _delete(arn: str, session: ApplySession) -> None:
    with session.deleting(arn):
        session.call(SERVICE, "DeleteAccelerator", AcceleratorArn=arn)
