"""What AWS itself does, with no controller involved.

The first part asks what AWS does not document. The controller is safe with either answer, so the answer goes into the
report, and the test holds only the course that the controller takes. The second part is what the sandbox does without a
document or a recording to go by. A failure there, against AWS, is a mistake in the sandbox.
"""

import contextlib
import itertools

import pytest

from e2e.manifests import deployment
from e2e.target import error_code

NOT_FOUND = [{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "404"}}]


def path(*values):
    return [{"Field": "path-pattern", "PathPatternConfig": {"Values": list(values)}}]


def forward(*groups, weights=None):
    entries = [
        {"TargetGroupArn": arn, "Weight": weight}
        for arn, weight in zip(groups, weights or itertools.repeat(1), strict=False)
    ]
    return [{"Type": "forward", "ForwardConfig": {"TargetGroups": entries}}]


class Rig:
    """An ALB and an NLB that only these tests use."""

    def __init__(self, target, stack):
        self.target = target
        self.elb = target.aws("elbv2")
        self.ec2 = target.aws("ec2")
        self._serial = itertools.count(1)
        self._groups = stack.enter_context(contextlib.ExitStack())  # closed after the load balancers have gone
        made = self.ec2.create_security_group(
            GroupName=target.name,
            Description="contract tests",
            VpcId=target.vpc_id,
            TagSpecifications=[{"ResourceType": "security-group", "Tags": target.tags}],
        )
        self.security_group = made["GroupId"]
        target.delete_later(stack, self.ec2.delete_security_group, GroupId=self.security_group)
        self.admit(target.source_cidr, 80)
        self.alb = self._balancer(stack, "application")
        self.nlb = self._balancer(stack, "network")
        self.listener = self.add_listener(self.alb, "HTTP", 80, NOT_FOUND)
        target.apply(deployment("contract", 1))
        stack.callback(target.kubectl, "delete", "deployment", "contract")
        query = "get", "pods", "-l", "app=contract", "-o", "jsonpath={.items[*].status.podIP}"
        self.pod = {"Id": target.until(lambda: target.kubectl(*query), "a pod's address"), "Port": 8080}
        target.until(lambda: target.answerer(self.alb["DNSName"]) == 404, "the ALB to answer")

    def _balancer(self, stack, kind):
        request = {"Type": kind, "Subnets": self.target.subnets, "SecurityGroups": [self.security_group]}
        (made,) = self.elb.create_load_balancer(Name=f"{self.target.name}-{kind}", Tags=self.target.tags, **request)[
            "LoadBalancers"
        ]
        stack.callback(self.elb.delete_load_balancer, LoadBalancerArn=made["LoadBalancerArn"])
        return made

    def admit(self, cidr, port):
        rule = {"IpProtocol": "tcp", "FromPort": port, "ToPort": port, "IpRanges": [{"CidrIp": cidr}]}
        self.ec2.authorize_security_group_ingress(GroupId=self.security_group, IpPermissions=[rule])

    def add_listener(self, balancer, protocol, port, actions):
        request = {"Protocol": protocol, "Port": port, "DefaultActions": actions}
        return self.elb.create_listener(LoadBalancerArn=balancer["LoadBalancerArn"], **request)["Listeners"][0][
            "ListenerArn"
        ]

    def add_group(self, protocol="HTTP", name=None, **more):
        request = {
            "Protocol": protocol,
            "Port": 80,
            "VpcId": self.target.vpc_id,
            "TargetType": "ip",
            "Tags": self.target.tags,
        } | more
        made = self.elb.create_target_group(Name=name or f"{self.target.name}-{next(self._serial)}", **request)
        arn = made["TargetGroups"][0]["TargetGroupArn"]
        self.target.delete_later(self._groups, self.elb.delete_target_group, TargetGroupArn=arn)
        return arn

    def filled_group(self, protocol="HTTP"):
        arn = self.add_group(protocol)
        self.elb.register_targets(TargetGroupArn=arn, Targets=[self.pod])
        return arn

    def add_rule(self, conditions=None, actions=NOT_FOUND, priority=None, **more):
        number = next(self._serial)
        request = {"Priority": priority or number, "Conditions": conditions or path(f"/r{number}"), "Actions": actions}
        return self.elb.create_rule(ListenerArn=self.listener, **request, **more)["Rules"][0]

    def state(self, group):
        return self.elb.describe_target_health(TargetGroupArn=group)["TargetHealthDescriptions"][0]["TargetHealth"][
            "State"
        ]

    def is_checked(self, group):
        """The nodes do not admit these load balancers, so against AWS the checks fail. That they happen is enough."""
        return self.state(group) in ("healthy", "unhealthy")


@pytest.fixture(scope="module")
def rig(target):
    with contextlib.ExitStack() as stack:
        yield Rig(target, stack)


# Open questions


def test_tags_of_several_kinds_in_one_call(target, rig):
    arns = [rig.alb["LoadBalancerArn"], rig.add_group()]
    target.findings["DescribeTags with ARNs of two kinds:"] = (
        error_code(rig.elb.describe_tags, ResourceArns=arns) or "taken"
    )
    assert [error_code(rig.elb.describe_tags, ResourceArns=[arn]) for arn in arns] == [None, None]


def test_a_source_that_no_client_has(target, rig):
    def attempt(cidr):
        return error_code(rig.add_rule, conditions=[{"Field": "source-ip", "SourceIpConfig": {"Values": [cidr]}}])

    target.findings["0.0.0.0/32 as a rule's source:"] = attempt("0.0.0.0/32") or "taken"
    assert attempt("192.0.2.1/32") is None


def test_an_nlbs_group_with_no_weight(target, rig):
    serving, idle = rig.filled_group("TCP"), rig.filled_group("TCP")
    rig.add_listener(rig.nlb, "TCP", 80, forward(serving, idle, weights=[1, 0]))
    target.until(lambda: rig.is_checked(serving), "health checks of the group that has weight")
    states = target.watch(lambda: rig.state(idle), 60)
    target.findings["The health of an NLB's group that has weight 0:"] = states
    assert states[-1] != "initial", "a switch would wait for this group until its timeout"


def test_tags_just_after_a_creation(target, rig):
    def tags():
        return rig.elb.describe_tags(ResourceArns=[arn])["TagDescriptions"][0].get("Tags")

    arn = rig.add_group()
    target.findings["Tags just after a creation:"] = error_code(tags) or ("shown" if tags() else "empty")
    assert target.until(lambda: not error_code(tags) and tags(), "the tags") == target.tags


def test_a_group_that_loses_its_last_rule(target, rig):
    group = rig.filled_group()
    rule = rig.add_rule(actions=forward(group))
    target.until(lambda: rig.is_checked(group), "health checks")
    rig.elb.delete_rule(RuleArn=rule["RuleArn"])
    rig.add_rule(actions=forward(group))
    target.findings["The health of a group that has lost its last rule for a moment:"] = target.watch(
        lambda: rig.state(group), 30
    )
    assert target.until(lambda: rig.is_checked(group), "health checks again")


def test_a_transform_comes_before_a_redirect(target, rig):
    """A route's redirect that replaces a prefix rests on this."""
    rewrite = {"Type": "url-rewrite", "UrlRewriteConfig": {"Rewrites": [{"Regex": "^/old/(.*)", "Replace": "/new/$1"}]}}
    redirect = {"Type": "redirect", "RedirectConfig": {"Host": "other.example", "StatusCode": "HTTP_302"}}
    rig.add_rule(path("/old/*"), [redirect], Transforms=[rewrite])
    target.until(lambda: target.answerer(rig.alb["DNSName"], path="/old/a") == 302, "the redirect")
    location = target.request(rig.alb["DNSName"], path="/old/a").headers["Location"]
    target.findings["A redirect of /old/a, behind a rewrite to /new/a:"] = location
    assert location.endswith("/new/a")


def test_a_host_condition_ignores_a_foreign_port(target, rig):
    """A route's hostnames rest on this."""
    teapot = [{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "418"}}]
    rig.add_rule([{"Field": "host-header", "HostHeaderConfig": {"Values": ["tea.example"]}}], teapot)
    target.until(lambda: target.answerer(rig.alb["DNSName"], host="tea.example") == 418, "the rule")
    statuses = target.watch(lambda: target.answerer(rig.alb["DNSName"], host="tea.example:1234"), 20)
    target.findings["A Host header with another port than the listener's:"] = statuses
    assert statuses[-1] == 418


# What the sandbox assumes


def test_an_alb_checks_a_group_with_no_weight_and_one_that_no_request_can_reach(target, rig):
    idle, hidden = rig.filled_group(), rig.filled_group()
    assert target.until(lambda: rig.state(idle) == "unused", "a group with no load balancer to be unused")
    rig.add_rule(actions=forward(rig.add_group(), idle, weights=[1, 0]))
    rig.add_rule([{"Field": "host-header", "HostHeaderConfig": {"Values": ["a.warm-up.lbc.invalid"]}}], forward(hidden))
    assert target.until(lambda: rig.is_checked(idle) and rig.is_checked(hidden), "health checks")


def test_priorities_are_judged_by_the_final_order(rig):
    rules = [rig.add_rule(), rig.add_rule()]
    arns, priorities = [rule["RuleArn"] for rule in rules], [int(rule["Priority"]) for rule in rules]
    swapped = [{"RuleArn": arn, "Priority": priority} for arn, priority in zip(arns, reversed(priorities), strict=True)]
    assert error_code(rig.elb.set_rule_priorities, RulePriorities=swapped[:1]) == "PriorityInUse"
    assert error_code(rig.elb.set_rule_priorities, RulePriorities=swapped) is None
    assert error_code(rig.add_rule, priority=priorities[0]) == "PriorityInUse"


def test_a_forward_is_described_with_a_weight_and_no_stickiness(rig):
    group = rig.add_group()
    (action,) = rig.add_rule(actions=[{"Type": "forward", "TargetGroupArn": group}])["Actions"]
    assert action["ForwardConfig"]["TargetGroups"] == [{"TargetGroupArn": group, "Weight": 1}]
    assert not action["ForwardConfig"]["TargetGroupStickinessConfig"]["Enabled"]


def test_only_a_reset_clears_transforms(rig):
    rewrite = {"Type": "url-rewrite", "UrlRewriteConfig": {"Rewrites": [{"Regex": "^/a", "Replace": "/b"}]}}
    arn = rig.add_rule(actions=forward(rig.add_group()), Transforms=[rewrite])["RuleArn"]
    assert rig.elb.modify_rule(RuleArn=arn, Conditions=path("/kept"))["Rules"][0]["Transforms"] == [rewrite]
    assert not rig.elb.modify_rule(RuleArn=arn, ResetTransforms=True)["Rules"][0].get("Transforms")


def test_a_target_groups_name_gives_the_existing_one_unless_it_differs(target, rig):
    name = f"{target.name}-twice"
    assert rig.add_group(name=name) == rig.add_group(name=name)
    assert error_code(rig.add_group, name=name, protocol="HTTPS") == "DuplicateTargetGroupName"


def test_a_group_in_use_is_not_deleted_and_needs_a_fitting_listener(rig):
    group = rig.add_group()
    rig.add_rule(actions=forward(group))
    assert error_code(rig.elb.delete_target_group, TargetGroupArn=group) == "ResourceInUse"
    assert error_code(rig.add_rule, actions=forward(rig.add_group("TCP"))) == "IncompatibleProtocols"


def test_a_target_that_is_not_registered_can_be_deregistered(rig):
    assert error_code(rig.elb.deregister_targets, TargetGroupArn=rig.add_group(), Targets=[rig.pod]) is None


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ({"conditions": path(*(f"/{letter}" for letter in "abcdef"))}, "ValidationError"),
        ({"conditions": path("/*a*b*c", "/*d*e*f")}, "ValidationError"),
        (
            {"actions": [{"Type": "redirect", "RedirectConfig": {"StatusCode": "HTTP_301"}}]},
            "InvalidLoadBalancerAction",
        ),
    ],
    ids=["six values", "six wildcards", "a redirect that changes nothing"],
)
def test_a_rule_is_refused(rig, rule, code):
    assert error_code(rig.add_rule, **rule) == code


def test_a_security_groups_rule_is_known_by_its_canonical_range(rig):
    rig.admit("192.0.2.9/24", 81)
    assert error_code(rig.admit, cidr="192.0.2.0/24", port=81) == "InvalidPermission.Duplicate"
