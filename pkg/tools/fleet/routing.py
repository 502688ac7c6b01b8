"""The listeners and rules of many load balancers.

AWS allows ten calls a second, and a load balancer's listeners and rules take two or three. For a large fleet, the
tagging API gives their ARNs, by which twenty are read in one call. That index lags, and lacks what has no tags. So it
is believed only for a load balancer that it accounts for, and any other is read by itself.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.client import Aws, tag_dict
from pkg.aws.listener_codec import decode_listener
from pkg.aws.rule_codec import decode_rule
from pkg.deploy.resources.rule import Rules
from pkg.k8s.meta import Json
from pkg.model.routing import Rule
from pkg.model.stack import CLUSTER_TAG, Listener
from pkg.tools.fleet.reading import Reading
from pkg.tools.fleet.survey import Survey, read_tags

LARGE_FLEET = 50  # load balancers
_MOST_INDEXED_RULES = 40  # of a load balancer; with more, it takes fewer calls to read it by itself

Listeners = dict[str, list[Listener]]  # by a load balancer's ARN


def read_routing(aws: Aws, reading: Reading, survey: Survey, arns: Sequence[str]) -> Listeners:
    """Leaves out each load balancer of which any listener or rule could not be read."""
    indexed: Listeners = {}
    if len(arns) > LARGE_FLEET and survey.groups is not None:
        reading.progress("Reading listeners and rules in bulk")
        indexed = reading.shortcut(lambda: _by_index(aws, set(arns))) or {}
        indexed = {
            arn: its_listeners
            for arn, its_listeners in indexed.items()
            if _is_whole(its_listeners, survey.groups.get(arn, ()))
        }
    rest = (arn for arn in arns if arn not in indexed)
    return indexed | reading.each("listeners and rules", rest, lambda arn: _by_balancer(aws, arn))


def read_rule_tags(aws: Aws, reading: Reading, routing: Listeners) -> dict[str, dict[str, str]]:
    rules = [rule for listeners in routing.values() for listener in listeners for rule in listener.rules]
    known = {rule.arn: rule.tags for rule in rules if rule.tags}
    return known | read_tags(aws, reading, "tags of rules", [rule.arn for rule in rules if not rule.tags])


def _by_balancer(aws: Aws, arn: str) -> list[Listener]:
    described = aws.list("elbv2", "DescribeListeners", "Listeners", LoadBalancerArn=arn, PageSize=lookups.PAGE_SIZE)
    listeners = map(decode_listener, described)
    return [replace(listener, rules=tuple(Rules().read_children(aws, listener))) for listener in listeners]


def _by_index(aws: Aws, balancers: set[str]) -> Listeners:
    mappings = aws.list(
        "resourcegroupstaggingapi",
        "GetResources",
        "ResourceTagMappingList",
        TagFilters=[{"Key": CLUSTER_TAG}],
        ResourceTypeFilters=["elasticloadbalancing:listener", "elasticloadbalancing:listener-rule"],
        ResourcesPerPage=100,
    )
    tags = {mapping["ResourceARN"]: tag_dict(mapping["Tags"]) for mapping in mappings}
    rule_counts = Counter(lookups.balancer_arn_in(arn) for arn in tags if ":listener-rule/" in arn)
    balancers = {arn for arn in balancers if rule_counts[arn] <= _MOST_INDEXED_RULES}

    def describe(kind: str, marker: str) -> list[Json]:
        arns = [arn for arn in tags if marker in arn and lookups.balancer_arn_in(arn) in balancers]
        return lookups.describe(aws, kind, arns)

    rules: dict[str, list[Rule]] = {}
    for rule in describe("Rule", ":listener-rule/"):
        if not rule["IsDefault"]:
            listener_arn = rule["RuleArn"].replace(":listener-rule/", ":listener/").rpartition("/")[0]
            rules.setdefault(listener_arn, []).append(decode_rule(rule, tags[rule["RuleArn"]]))
    listeners: Listeners = {}
    for listener in map(decode_listener, describe("Listener", ":listener/")):
        complete = replace(listener, rules=tuple(rules.pop(listener.arn, ())))
        listeners.setdefault(lookups.balancer_arn_in(listener.arn), []).append(complete)
    lacks_a_listener = set(map(lookups.balancer_arn_in, rules))
    return {arn: its_listeners for arn, its_listeners in listeners.items() if arn not in lacks_a_listener}


def _is_whole(listeners: list[Listener], attached_groups: Iterable[str]) -> bool:
    """Whether the rules leave no gap among their priorities, and lead to every target group that is attached."""
    for listener in listeners:
        if max((rule.priority for rule in listener.rules), default=0) != len(listener.rules):
            return False
    return {group for listener in listeners for group in listener.forwarded_groups()} == set(attached_groups)
