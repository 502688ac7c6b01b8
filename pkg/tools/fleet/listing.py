"""The steps of `lbc list`. What matters most is read first, in case the time runs out."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from pkg.aws import lookups
from pkg.aws.client import Aws
from pkg.aws.targets import read_health
from pkg.k8s.meta import Json
from pkg.model.settings import Settings
from pkg.model.stack import LoadBalancer
from pkg.tools.fleet.reading import Reading
from pkg.tools.fleet.routing import read_routing, read_rule_tags
from pkg.tools.fleet.rows import Details, balancer_row, unused_row
from pkg.tools.fleet.survey import Provenance, Survey, read_survey
from pkg.tools.fleet.web_acls import read_web_acls
from pkg.tools.fleet.witnesses import ORPHAN, RETAINED, Witnesses
from pkg.tools.plan.live import Cluster

VERSION = 1
_LEAST_SECONDS = 50.0
_SECONDS_FOR_EACH = 0.25


@dataclass(frozen=True)
class Query:
    public: bool = False
    failing: bool = False
    orphans: bool = False
    contexts: int = 1  # how many were asked for
    timeout: float | None = None  # 0 for none


def list_fleet(aws: Aws, clusters: Sequence[Cluster], settings: Settings, query: Query, reading: Reading) -> Json:
    """Returns the document that every output format is made from."""
    survey = read_survey(aws, reading)
    witnesses = Witnesses(clusters, aws, reading, survey, several=query.contexts > 1)
    if query.timeout != 0:
        reading.time_limit = query.timeout or max(_LEAST_SECONDS, _SECONDS_FOR_EACH * len(survey.balancers))

    def is_left(maker: Provenance | None) -> bool:
        return maker is not None and witnesses.about(maker).standing in (ORPHAN, RETAINED)

    balancers = [
        balancer
        for balancer in survey.balancers
        if (balancer.scheme != "internal" or not query.public)
        and (is_left(survey.provenance(balancer)) or not query.orphans)
    ]
    details = _read_details(aws, reading, survey, settings, balancers)
    existing = (balancer for balancer in balancers if balancer.arn not in reading.gone)
    rows = [balancer_row(balancer, survey, details, witnesses) for balancer in existing]
    unused = [] if query.public or query.failing else survey.unused
    unused_rows = [
        unused_row(resource, witnesses) for resource in unused if is_left(resource.maker) or not query.orphans
    ]
    return {
        "version": VERSION,
        "region": aws.region,
        # One whose health could not be read may be failing.
        "loadBalancers": sorted((row for row in rows if row["failing"] is not False or not query.failing), key=_order),
        "unused": sorted(unused_rows, key=_order),
        "ok": not any(gap.is_failure for gap in reading.gaps),
        "complete": not reading.gaps,
        "notes": [f"{gap.text}." for gap in reading.gaps],
    }


def _order(row: Json) -> tuple[str, str, str]:
    return row["cluster"], row["stack"], row["name"]


def _read_details(
    aws: Aws, reading: Reading, survey: Survey, settings: Settings, balancers: Sequence[LoadBalancer]
) -> Details:
    arns = [balancer.arn for balancer in balancers]
    albs = [balancer.arn for balancer in balancers if balancer.type == "application"]
    with ThreadPoolExecutor(1) as beside, reading.ending_on_error():  # WAF has rate limits of its own
        web_acls = beside.submit(read_web_acls, aws, reading, settings, albs)
        quotas = _read_quotas(aws, reading) if arns else {}
        routing = read_routing(aws, reading, survey, arns)
        groups = dict.fromkeys(group for arn in arns for group in (survey.groups or {}).get(arn, ()))
        health = reading.each("health of targets", groups, partial(read_health, aws))
        health |= {arn: {} for arn in groups if arn in reading.gone}
        with_tls = (listener.arn for listeners in routing.values() for listener in listeners if listener.certificate)
        certificates = reading.each("certificates", with_tls, partial(lookups.extra_certificates, aws))
        return Details(routing, health, certificates, read_rule_tags(aws, reading, routing), web_acls.result(), quotas)


def _read_quotas(aws: Aws, reading: Reading) -> dict[str, int]:
    limits = reading.shortcut(lambda: list(aws.list("elbv2", "DescribeAccountLimits", "Limits")))
    if limits is None:
        reading.note("Could not read the account's quotas, so those shown are AWS's defaults", is_failure=False)
    return {limit["Name"]: int(limit["Max"]) for limit in limits or () if limit["Max"].isdecimal()}
