"""What other calls add to a load balancer: web ACLs, Shield protection and reserved capacity."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pkg.aws.client import Aws
from pkg.aws.errors import AwsError
from pkg.deploy.change import Change, FieldChange, Milestone, Stage, Verb
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.kind import ResourceKind
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.resources.load_balancer import DESCRIPTION
from pkg.k8s.meta import Json
from pkg.model.stack import LoadBalancer

_SHIELD_NAME = "managed by aws-load-balancer-controller"
_SHIELD_NAMES = (_SHIELD_NAME, "managed by aws-alb-ingress-controller")


def _read_capacity(aws: Aws, arn: str) -> int:
    answer = aws.elb("DescribeCapacityReservation", LoadBalancerArn=arn)
    return int(answer.get("MinimumLoadBalancerCapacity", {}).get("CapacityUnits", 0))


def _write_capacity(session: ApplySession, arn: str, units: int) -> None:
    if units:
        capacity = {"CapacityUnits": units}
        session.elb("ModifyCapacityReservation", LoadBalancerArn=arn, MinimumLoadBalancerCapacity=capacity)
    else:
        session.elb("ModifyCapacityReservation", LoadBalancerArn=arn, ResetCapacityReservation=True)


def _read_wafv2(aws: Aws, arn: str) -> str:
    return str(aws.call("wafv2", "GetWebACLForResource", ResourceArn=arn).get("WebACL", {}).get("ARN", ""))


def _write_wafv2(session: ApplySession, arn: str, acl: str) -> None:
    session.call("wafv2", "AssociateWebACL" if acl else "DisassociateWebACL", ResourceArn=arn, WebACLArn=acl or None)


def _read_waf(aws: Aws, arn: str) -> str:
    answer = aws.call("waf-regional", "GetWebACLForResource", ResourceArn=arn)
    return str(answer.get("WebACLSummary", {}).get("WebACLId", ""))


def _write_waf(session: ApplySession, arn: str, acl: str) -> None:
    operation = "AssociateWebACL" if acl else "DisassociateWebACL"
    session.call("waf-regional", operation, ResourceArn=arn, WebACLId=acl or None)


def _protection(aws: Aws, arn: str) -> Json | None:
    try:
        protection: Json = aws.call("shield", "DescribeProtection", ResourceArn=arn)["Protection"]
    except AwsError as error:
        if error.not_found:
            return None
        raise
    return protection


def _write_shield(session: ApplySession, arn: str, protected: bool) -> None:
    if protected:
        session.call("shield", "CreateProtection", Name=_SHIELD_NAME, ResourceArn=arn)
    elif (protection := _protection(session.aws, arn)) and protection["Name"] in _SHIELD_NAMES:
        session.call("shield", "DeleteProtection", ProtectionId=protection["Id"])


_WRITERS: dict[str, Callable[[ApplySession, str, Any], None]] = {
    "wafv2_acl": _write_wafv2,
    "waf_acl": _write_waf,
    "shield": _write_shield,
    "capacity": _write_capacity,
}


class AddOns(ResourceKind):
    type = LoadBalancer
    details = {
        "wafv2_acl": _read_wafv2,
        "waf_acl": _read_waf,
        "shield": lambda aws, arn: _protection(aws, arn) is not None,
        "capacity": _read_capacity,
    }
    details_when_new = {"wafv2_acl": "", "waf_acl": "", "shield": False, "capacity": 0}

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        for balancer in comparison.wanted.load_balancers:
            live = comparison.live_balancers.get(balancer.arn)
            for name in _WRITERS:
                if (wanted := getattr(balancer, name)) is None:
                    continue
                fault = comparison.need_detail(live, name) if live else None
                differs = wanted != getattr(live, name) if live else bool(wanted)
                if differs:
                    yield _change(comparison, live, balancer, name, fault)


def _change(
    comparison: Comparison, live: LoadBalancer | None, balancer: LoadBalancer, name: str, fault: AwsError | None
) -> Change:
    """Returns the change that sets one add-on.

    A web ACL comes before the rules that it is to guard, and goes after them. Nothing needs the others.
    """
    wanted = getattr(balancer, name)
    guards = name.endswith("_acl") and bool(wanted)
    follows: list[Milestone] = [(Stage.EXISTS, balancer.arn)]
    if name.endswith("_acl") and not wanted:
        follows += [(Stage.GUARDED, balancer.arn)]
        follows += [(Stage.ROUTED, (balancer.arn, listener.port)) for listener in balancer.listeners]
    is_provisioning = name == "capacity" and (live is None or live.provisioning)
    if is_provisioning and live:
        comparison.need_detail(live, "state", afresh=True)
    return Change(
        DESCRIPTION,
        Verb.UPDATE,
        balancer,
        balancer.name,
        partial(_apply, balancer.arn, name, wanted),
        fields=(FieldChange(name, getattr(live, name, None), wanted),),
        owners=balancer.owners_of(name),
        provides=[(Stage.GUARDED, balancer.arn)] if guards else [],
        follows=follows,
        optional=not guards,
        hidden=live is None,
        waits_for="the load balancer to be active" if is_provisioning else "",
        fault=fault,
    )


def _apply(reference: str, name: str, value: Any, session: ApplySession) -> None:
    arn = session.arn(reference)
    _WRITERS[name](session, arn, value)
    session.live.update(arn, **{name: value})
