"""Every feature under the IAM policies that we ship for it, and without them."""

import copy

import pytest

from pkg.k8s.bindings import BINDING
from tests.harness.iam import documents
from tests.harness.manifests import binding, ingress, member, placed
from tests.pkg.aws.features import AUTHORITY, FEATURES, HOST, STEPS, Life

OPTIONAL = [name for name, feature in FEATURES.items() if feature.policies]


@pytest.mark.parametrize("name", FEATURES)
def test_a_feature_needs_no_more_than_its_policies_and_a_shadow_only_the_read_only_one(name):
    life = Life(name)
    for step in STEPS:
        life.role.use("standard", *life.feature.policies)
        life.take(step)
        assert not life.role.denied and not [call for call in life.world.writes() if call.error]
        life.role.use("read-only")
        life.world.restart()
        life.world.run(5)
        assert not life.role.denied
    assert life.world.writes() and life.asker() is None and life.world.leftovers() == []


@pytest.mark.parametrize("name", OPTIONAL)
def test_without_its_policy_only_its_user_waits_and_is_told_the_permission(name):
    life = Life(name)
    world = life.world
    life.role.use("standard")
    named = {"certificate-arn": world.sandbox.add_certificate("other.example.org")}
    world.cluster.apply(ingress("other", {"/": "green"}, annotations=named))
    life.take("made")
    assert world.cluster.status("other")["applied"] and not world.cluster.warnings("other")
    assert any(action in str(life.warnings()) for action in life.role.denied_actions())

    world.cluster.remove("Ingress", "other")
    life.take("deleted")
    assert life.asker() is None and world.leftovers() == []


@pytest.mark.parametrize("name", OPTIONAL)
def test_it_comes_with_its_policy_and_serves_on_when_that_is_taken_away(name):
    expected, life = Life(name), Life(name)
    expected.take("made")
    life.role.use("standard")
    life.take("made")
    life.role.use("standard", *life.feature.policies)
    life.world.run(400)
    assert life.in_aws() == expected.in_aws()

    life.role.use("standard")
    life.world.sandbox.calls.clear()
    life.world.restart()
    life.world.run(30)
    assert life.role.denied and not life.world.writes()

    life.take("deleted")
    life.role.use("standard", *life.feature.policies)
    life.world.run(400)
    assert life.asker() is None and life.world.leftovers() == []


@pytest.mark.parametrize(
    ("sid", "action"),
    [
        ("TagNewBalancersAndTargetGroups", "elasticloadbalancing:AddTags"),
        ("TagNewSecurityGroups", "ec2:CreateTags"),
        ("TagRouting", "elasticloadbalancing:AddTags"),
        ("IndirectUse", "ec2:DescribeInternetGateways"),
        ("IndirectServiceRole", "iam:CreateServiceLinkedRole"),
    ],
)
def test_a_policy_that_lacks_a_statement_is_found_out_and_the_warning_names_what_to_allow(world, sid, action):
    (standard,) = copy.deepcopy(documents("standard"))
    standard["Statement"] = [statement for statement in standard["Statement"] if statement["Sid"] != sid]
    role = world.restrict(standard)
    world.deploy(ingress(paths={"/": "red"}))
    assert role.denied_actions() == {action} and not world.cluster.status("web")["applied"]
    assert f"Allow {action} " in world.cluster.warnings("web")[0]


def test_the_tagging_api_needs_its_policy():
    life = Life("an NLB", feature_gates={"EnableRGTAPI": True})
    life.take("made")
    life.world.sandbox.calls.clear()
    life.world.restart()
    life.world.run(15)
    assert life.role.denied_actions() == {"tag:GetResources"} and not life.world.writes()
    life.role.use("standard", "lookups")
    life.take("deleted", seconds=100)
    assert not life.role.denied and life.world.leftovers() == []


@pytest.mark.parametrize("name", ["an import", "a request"])
@pytest.mark.parametrize("step", ["edited", "deleted"])
def test_a_certificate_that_has_gone_is_not_taken_for_a_missing_permission(name, step):
    def delete_first(call):
        if call.service == "acm" and call.is_write and "CertificateArn" in call.params:
            with sandbox.locked() as account:
                if account.certificates.pop(call.params["CertificateArn"], None):
                    account.tags.forget(call.params["CertificateArn"])

    life = Life(name)
    sandbox = life.world.sandbox
    if (name, step) == ("an import", "edited"):  # only one that is on no listener can go
        mend = life.world.aws.fail("CreateListener", "Throttling")
        life.take("made")
        mend()
    else:
        life.take("made")
    sandbox.before_call.insert(0, delete_first)
    life.take(step)
    assert life.role.denied and "denied" not in str(life.warnings())
    assert life.asker() is None if step == "deleted" else life.world.cluster.status("web")["applied"]


class TestAnUnreadableAccount:
    """A role that may only register targets cannot read what stacks have. That does not show that there are none."""

    @pytest.fixture
    def world(self, world):
        world.deploy(ingress(paths={"/": "red"}))
        world.mend = world.aws.fail("DescribeTags", "AccessDenied")
        world.restart()
        return world

    def test_a_stranger_fills_no_group_of_ours(self, world):
        (group,), targets = world.aws.groups(), world.aws.targets()
        world.add_backend("web", "other")
        world.deploy(*placed("other", binding(group["TargetGroupArn"])))
        assert world.aws.targets() == targets
        world.add_backend("red", target_port=9090)
        world.run(15)
        assert {port for _, port in world.sandbox.receiving(group["TargetGroupArn"])} == {9090}
        world.mend()
        world.run(400)
        assert "does not trust other" in world.cluster.warnings("web")[-1]

    def test_a_deleted_binding_does_not_empty_a_group_that_serves(self, world):
        (deleted,) = world.cluster.caches[BINDING].all()
        world.cluster.remove("TargetGroupBinding", deleted.name)
        world.run(15)
        assert world.aws.route() == "red"

    def test_a_users_own_binding_goes_on(self, world):
        arn = world.sandbox.add_target_group(name="theirs")
        world.deploy(binding(arn, service="blue"))
        assert world.aws.targets(arn)


@pytest.mark.parametrize("is_account_empty", [False, True])
def test_a_member_that_may_not_request_its_certificate_does_not_stop_its_group(is_account_empty):
    life = Life("a private request")
    life.role.use("standard")
    world = life.world
    if not is_account_empty:
        world.sandbox.add_certificate("any.example.org")
    asking = {"group.name": "g", "create-acm-cert": "true", "acm-pca-arn": AUTHORITY}
    world.deploy(ingress("a", {"/a": "red"}, host=HOST, annotations=asking))
    world.restart()
    world.deploy(member("b", {"/b": "red"}, certificate_arn=world.sandbox.add_certificate("b.example.org")))
    assert world.cluster.status("b")["applied"] and not world.cluster.warnings("b")
    for name in ("a", "b"):
        world.cluster.remove("Ingress", name)
    world.run(40)
    assert not world.cluster.stored("Ingress", "a") and world.leftovers() == []
