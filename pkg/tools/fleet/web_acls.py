"""The web ACLs of many ALBs. WAF allows one read a second, so each ACL is asked for its load balancers."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from pkg.aws.client import Aws
from pkg.deploy.resources.add_ons import AddOns
from pkg.model.settings import Settings
from pkg.tools.fleet.reading import Reading


class _Waf(NamedTuple):
    service: str
    listing: dict[str, str]  # the parameters that list its ACLs
    id_in_list: str
    id_parameter: str
    detail: str  # of a load balancer


_CURRENT = _Waf("wafv2", {"Scope": "REGIONAL"}, "ARN", "WebACLArn", "wafv2_acl")
_CLASSIC = _Waf("waf-regional", {}, "WebACLId", "WebACLId", "waf_acl")


def read_web_acls(aws: Aws, reading: Reading, settings: Settings, albs: Sequence[str]) -> dict[str, str]:
    """Returns each ALB's web ACL, or "" for none. One that could not be read is left out."""
    wafs = [_CURRENT, _CLASSIC] if settings.enable_waf else [_CURRENT]
    with ThreadPoolExecutor(len(wafs)) as pool:  # each has its own rate limit
        answers = list(pool.map(lambda waf: _read(aws, reading, waf, albs), wafs))
    without = {arn: "" for arn in albs if all(arn in answer for answer in answers)}
    return without | {arn: acl for answer in reversed(answers) for arn, acl in answer.items() if acl}


def _read(aws: Aws, reading: Reading, waf: _Waf, albs: Sequence[str]) -> dict[str, str]:
    in_bulk = _by_acl(aws, reading, waf, albs) if albs else {}
    if in_bulk is not None:
        return in_bulk
    what = "web ACLs" if waf is _CURRENT else "web ACLs of WAF Classic (--enable-waf=false leaves them out)"
    return reading.each(what, albs, lambda arn: str(AddOns.details[waf.detail](aws, arn)), threads=1)


def _by_acl(aws: Aws, reading: Reading, waf: _Waf, albs: Sequence[str]) -> dict[str, str] | None:
    """Returns None if that fails, or would take more calls than to ask for each ALB."""
    listed = reading.shortcut(lambda: list(aws.list(waf.service, "ListWebACLs", "WebACLs", Limit=100, **waf.listing)))
    if listed is None or len(listed) >= len(albs):
        return None
    acls: dict[str, str] = {}
    for acl in (summary.get(waf.id_in_list, "") for summary in listed):
        query = {waf.id_parameter: acl, "ResourceType": "APPLICATION_LOAD_BALANCER"}
        answer = reading.shortcut(partial(aws.call, waf.service, "ListResourcesForWebACL", **query))
        if answer is None:
            return None
        acls |= dict.fromkeys(answer.get("ResourceArns", ()), acl)
    return {arn: acls.get(arn, "") for arn in albs}
