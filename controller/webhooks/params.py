"""Checks IngressClassParams."""

from collections import Counter
from collections.abc import Iterator, Sequence

from controller.webhooks.review import Admission, Review, Verdict
from pkg.annotations.syntax import parse_cidr
from pkg.k8s.ingress import INGRESS_CLASS_PARAMS, ParamsSpec


def check_params(review: Review, admission: Admission) -> Verdict:
    if review.changes_nothing_judged(INGRESS_CLASS_PARAMS):
        return Verdict()
    params = review.decode(INGRESS_CLASS_PARAMS)
    for check, faults in (
        ("checkInboundCIDRs", _cidr_faults(params.spec)),
        ("checkSubnetSelectors", _subnet_faults(params.spec)),
    ):
        if message := " ".join(faults):
            return Verdict(f"{params.ref}: {message}", check=check)
    return Verdict()


def _cidr_faults(spec: ParamsSpec) -> Iterator[str]:
    for index, text in enumerate(spec.inbound_cidrs):
        try:
            network = parse_cidr(text)
        except ValueError as error:
            yield f"spec.inboundCIDRs[{index}]: {error}. Give one such as 192.0.2.0/24."
            continue
        address = text.partition("/")[0]
        if parse_cidr(f"{address}/{128 if ':' in text else 32}").partition("/")[0] != network.partition("/")[0]:
            yield f"spec.inboundCIDRs[{index}]: {text} has host bits set. Give {network}."


def _repeated(field: str, values: Sequence[str]) -> Iterator[str]:
    return (f"{field}: {value} is listed twice. Remove one." for value, count in Counter(values).items() if count > 1)


def _subnet_faults(spec: ParamsSpec) -> Iterator[str]:
    if (subnets := spec.subnets) is None:
        return
    if (subnets.ids is None) == (subnets.tags is None) or subnets.tags == {}:
        yield "spec.subnets: it must select by ids or by tags. Give one of the two."
    yield from _repeated("spec.subnets.ids", subnets.ids or ())
    for key, values in (subnets.tags or {}).items():
        yield from _repeated(f"spec.subnets.tags[{key}]", values)
