"""Cuts listings into pages, and shuffles the lists whose order AWS does not promise."""

import itertools
import random
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

from pkg.sandbox.faults import AwsFault


class _Style(NamedTuple):
    token_in: str
    token_out: str
    size_in: str
    default_size: int | None
    bad_token: str


_STYLES = {
    "elbv2": _Style("Marker", "NextMarker", "PageSize", 400, "ValidationError"),
    "ec2": _Style("NextToken", "NextToken", "MaxResults", None, "InvalidPaginationToken"),
    "acm": _Style("NextToken", "NextToken", "MaxItems", 1000, "InvalidArgsException"),
    "globalaccelerator": _Style("NextToken", "NextToken", "MaxResults", 10, "InvalidNextTokenException"),
    "route53": _Style("Marker", "NextMarker", "MaxItems", 100, "InvalidInput"),
    "wafv2": _Style("NextMarker", "NextMarker", "Limit", 100, "WAFInvalidParameterException"),
    "waf-regional": _Style("NextMarker", "NextMarker", "Limit", 100, "WAFInvalidParameterException"),
    "resourcegroupstaggingapi": _Style(
        "PaginationToken", "PaginationToken", "ResourcesPerPage", 100, "PaginationTokenExpiredException"
    ),
}
# A request that names its resources is answered in one page.
_BY_NAME = frozenset(
    {"Names", "LoadBalancerArns", "TargetGroupArns", "ListenerArns", "RuleArns", "TrustStoreArns", "ResourceARNList"}
    | {"VpcIds", "SubnetIds", "RouteTableIds", "InstanceIds", "NetworkInterfaceIds", "GroupIds"}
)
_ORDERED = frozenset({"Rewrites", "AlpnPolicy"})
_OPEN_LISTINGS = 256


class Pager:
    """Keeps a listing while its pages are read, so that a page costs its own size and not the listing's."""

    def __init__(self) -> None:
        self._listings: OrderedDict[str, tuple[str, list[Any]]] = OrderedDict()
        self._serial = itertools.count()

    def page(
        self, service: str, shape: Any, params: dict[str, Any], most: int | None, run: Callable[[], dict[str, Any]]
    ) -> dict[str, Any]:
        style = _STYLES.get(service)
        if not style or shape is None or style.token_in not in shape.members or any(map(params.get, _BY_NAME)):
            return run()
        if token := params.get(style.token_in):
            listing, _, offset = token.partition("-")
            if listing not in self._listings or not offset.isdecimal():
                raise AwsFault(style.bad_token, f"The token '{token}' is not valid, or has expired")
            self._listings.move_to_end(listing)
            (key, items), start = self._listings[listing], int(offset)
        else:
            ((key, items),) = run().items()
            listing, start = str(next(self._serial)), 0
        end = start + min(filter(None, (params.get(style.size_in) or style.default_size, most, len(items))), default=0)
        if end >= len(items):
            return {key: items[start:]}
        self._listings[listing] = key, items
        if len(self._listings) > _OPEN_LISTINGS:
            self._listings.popitem(last=False)
        return {key: items[start:end], style.token_out: f"{listing}-{end}"}


def shuffled(value: Any, chance: random.Random) -> Any:
    if isinstance(value, dict):
        return {key: element if key in _ORDERED else shuffled(element, chance) for key, element in value.items()}
    if isinstance(value, list):
        return [shuffled(element, chance) for element in chance.sample(value, len(value))]
    return value
