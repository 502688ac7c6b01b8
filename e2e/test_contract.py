"""What AWS itself does, with no controller involved.

The first part asks what AWS does not document. The controller is safe with either answer, so the answer goes into the
report, and the test holds only the course that the controller takes. The second part is what the sandbox does without a
document or a recording to go by. A failure there, against AWS, is a mistake in the sandbox.
"""

import contextlib
from functools import partial
from types import SimpleNamespace

import pytest

from e2e.balancers import NOT_FOUND, Rig, forward, path
from e2e.certificates import requested
from e2e.target import error_code
from pkg.model.attribute_defaults import default_of
from pkg.model.stack import Listener, LoadBalancer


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


def test_a_regular_expression_that_ignores_case(target, rig):
    def attempt(regex):
        return error_code(rig.add_rule, conditions=[{"Field": "path-pattern", "RegexValues": [regex]}])

    target.findings["A regular expression with (?i):"] = attempt("(?i)^/case") or "taken"
    assert attempt("^/[cC]ase") is None


def test_other_spellings_of_a_path(target, rig):
    """A guard on a path is unproven against those that the rule does not see."""
    denial = [{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "403"}}]
    rig.add_rule(path("/admin"), denial)
    target.until(lambda: target.watch(lambda: target.answerer(rig.alb["DNSName"], path="/admin"), 10) == [403], "403")
    statuses = {each: target.status_of(rig.alb["DNSName"], each) for each in ("//admin", "/%61dmin", "/x/../admin")}
    target.findings["Other spellings of /admin, whose rule answers 403:"] = statuses
    assert target.status_of(rig.alb["DNSName"], "/admin") == 403


@pytest.mark.parametrize("protocol", ["HTTP", "TCP", "UDP"])
def test_the_defaults_that_lbc_goes_back_to_are_a_new_groups_and_can_be_set(target, rig, protocol):
    arn = rig.add_group(protocol)
    shown = rig.elb.describe_target_group_attributes(TargetGroupArn=arn)["Attributes"]
    change = partial(rig.elb.modify_target_group_attributes, TargetGroupArn=arn)
    check_defaults(SimpleNamespace(protocol=protocol, target_type="ip"), shown, change)
    if protocol == "UDP":
        enabled = [{"Key": "target_health_state.unhealthy.connection_termination.enabled", "Value": "true"}]
        target.findings["Ending a UDP group's unhealthy connections:"] = (
            error_code(change, Attributes=enabled) or "taken"
        )


@pytest.mark.parametrize("kind", ["alb", "nlb"])
def test_the_same_for_a_load_balancer(rig, kind):
    balancer = getattr(rig, kind)
    its = {"LoadBalancerArn": balancer["LoadBalancerArn"]}
    shown = rig.elb.describe_load_balancer_attributes(**its)["Attributes"]
    resource = blank(LoadBalancer, type=balancer["Type"], scheme=balancer["Scheme"])
    check_defaults(resource, shown, partial(rig.elb.modify_load_balancer_attributes, **its))


def test_the_same_for_a_listener(rig):
    shown = rig.elb.describe_listener_attributes(ListenerArn=rig.listener)["Attributes"]
    check_defaults(blank(Listener), shown, partial(rig.elb.modify_listener_attributes, ListenerArn=rig.listener))


def blank(kind, **fields):
    return kind(**dict.fromkeys(kind.__struct_fields__) | fields)


def check_defaults(resource, shown, change):
    new = {attribute["Key"]: attribute.get("Value", "") for attribute in shown}
    known = {key: default for key in new if (default := default_of(resource, key)) is not None}
    assert known and known.items() <= new.items()
    assert [key for key, value in known.items() if error_code(change, Attributes=[{"Key": key, "Value": value}])] == []


# What the sandbox assumes


def test_a_published_nlb_is_not_deleted_and_takes_no_principal_with_a_path(target, rig):
    nlb = rig.nlb["LoadBalancerArn"]
    state = partial(rig.elb.describe_load_balancers, LoadBalancerArns=[nlb])
    target.until(lambda: state()["LoadBalancers"][0]["State"]["Code"] == "active", "the NLB to be active")
    made = rig.ec2.create_vpc_endpoint_service_configuration(
        NetworkLoadBalancerArns=[nlb], TagSpecifications=[{"ResourceType": "vpc-endpoint-service", "Tags": target.tags}]
    )
    service = made["ServiceConfiguration"]["ServiceId"]
    try:
        account = f"arn:{nlb.split(':')[1]}:iam::{nlb.split(':')[4]}"
        role = (
            f"{account}:role/aws-service-role/elasticloadbalancing.amazonaws.com/AWSServiceRoleForElasticLoadBalancing"
        )
        allow = partial(error_code, rig.ec2.modify_vpc_endpoint_service_permissions, ServiceId=service)
        assert allow(AddAllowedPrincipals=[role]) and not allow(AddAllowedPrincipals=[f"{account}:root"])
        assert error_code(rig.elb.delete_load_balancer, LoadBalancerArn=nlb) == "ResourceInUse"
    finally:
        rig.ec2.delete_vpc_endpoint_service_configurations(ServiceIds=[service])


def test_a_certificate_that_is_not_issued_goes_on_no_listener(target, rig):
    with requested(target, target.aws("acm")) as arn:
        request = {
            "Protocol": "HTTPS",
            "Port": 443,
            "DefaultActions": NOT_FOUND,
            "Certificates": [{"CertificateArn": arn}],
        }
        attempt = partial(error_code, rig.elb.create_listener, LoadBalancerArn=rig.alb["LoadBalancerArn"], **request)
        target.until(lambda: attempt() != "CertificateNotFound", "ELB to know of the certificate")
        assert attempt() == "UnsupportedCertificate"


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
