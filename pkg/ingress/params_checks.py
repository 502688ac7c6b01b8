"""What is refused of an IngressClassParams on admission. The webhook and `lbc plan` both ask."""

from collections import Counter
from collections.abc import Iterator

from pkg.annotations.syntax import parse_cidr
from pkg.k8s.ingress import IngressClassParams
from pkg.model.problems import Problem


def cidr_faults(params: IngressClassParams) -> Iterator[Problem]:
    for index, text in enumerate(params.spec.inbound_cidrs):
        field = f"spec.inboundCIDRs[{index}]"
        try:
            network = parse_cidr(text)
        except ValueError as error:
            yield Problem(params.ref, field, str(error), "Give one such as 192.0.2.0/24")
            continue
        address = text.partition("/")[0]
        if parse_cidr(f"{address}/{128 if ':' in text else 32}").partition("/")[0] != network.partition("/")[0]:
            yield Problem(params.ref, field, f"{text} has host bits set", f"Give {network}")


def subnet_faults(params: IngressClassParams) -> Iterator[Problem]:
    if (subnets := params.spec.subnets) is None:
        return
    if (subnets.ids is None) == (subnets.tags is None) or subnets.tags == {}:
        yield Problem(params.ref, "spec.subnets", "it must select by ids or by tags", "Give one of the two")
    lists = {"ids": subnets.ids or ()} | {f"tags[{key}]": values for key, values in (subnets.tags or {}).items()}
    for name, values in lists.items():
        for value, count in Counter(values).items():
            if count > 1:
                yield Problem(params.ref, f"spec.subnets.{name}", f"{value} is listed twice", "Remove one")
