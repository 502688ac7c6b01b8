"""`lbc adopt`, and the controller's side of it."""

import json
import shlex

import pytest

from tests.harness.cli import as_yaml
from tests.harness.manifests import deployment, ingress, nlb, service


@pytest.fixture
def adopt(lab, tmp_path):
    def run(obj, balancer="legacy"):
        (tmp_path / "new.yaml").write_text(as_yaml(obj))
        return lab.cli("adopt", obj["kind"], "web", balancer, "-f", tmp_path / "new.yaml", "-o", "json")

    lab.apply(deployment(), service())
    roles = lab.restrict_commands("read-only"), lab.restrict("standard")
    yield run
    assert not any(role.denied for role in roles)


def run_tagging(lab, steps):
    for command in (shlex.split(command) for step in steps for command in step["commands"]):
        if command[0] == "aws":
            arns = [command[command.index("--resource-arns") + 1]]
            if command[2] == "add-tags":
                lab.aws.elb("AddTags", ResourceArns=arns, Tags=json.loads(command[-1]))
            else:
                lab.aws.elb("RemoveTags", ResourceArns=arns, TagKeys=command[command.index("--tag-keys") + 1 :])


@pytest.mark.parametrize(
    "tags",
    [
        {},
        {"ingress.k8s.aws/cluster": "old", "ingress.k8s.aws/stack": "a/b", "ingress.k8s.aws/resource": "LoadBalancer"},
    ],
)
@pytest.mark.parametrize("tagged_first", [True, False])
def test_an_alb_is_handed_over_with_its_name_and_only_when_accepted(lab, adopt, tags, tagged_first):
    arn = lab.sandbox.add_load_balancer("legacy", {80: "HTTP"})
    lab.aws.deny(lab.aws.listeners()[80], 5, "/admin")
    if tags:
        lab.aws.elb("AddTags", ResourceArns=[arn], Tags=[{"Key": key, "Value": value} for key, value in tags.items()])
    plan = json.loads(adopt(ingress()).stdout)
    assert any(row["path"] == "/admin" and row["exposure"] for row in plan["requests"]) and not lab.sandbox.writes()
    lab.start()
    lab.settle()
    if tagged_first:
        run_tagging(lab, plan["steps"])
    lab.apply(ingress(annotations={"lbc/adopt": arn}))
    lab.settle()
    if not tagged_first:
        assert "lacks this object's tags" in lab.warnings("web")[0]
        run_tagging(lab, plan["steps"])
    lab.settle(30)
    assert '"reason":"Inherited"' in lab.get("Ingress", "web")["metadata"]["annotations"]["lbc/status"]
    assert not lab.sandbox.writes()
    lab.apply(ingress(annotations={"lbc/adopt": arn, "lbc/accept-takeover": "true"}))
    lab.settle(30)
    assert lab.aws.route("/admin") == "web" and "lbc/adopted" not in lab.aws.tags(arn)
    assert (
        lab.get("Ingress", "web")["status"]["loadBalancer"]["ingress"][0]["hostname"] == lab.aws.balancer()["DNSName"]
    )
    assert "has the load balancer legacy already" in adopt(ingress()).output


@pytest.mark.parametrize(
    ("obj", "balancer", "said"),
    [
        (ingress(), "other", "there is no load balancer other"),
        (nlb(), "legacy", "cannot change the type"),
        (ingress(annotations={"scheme": "internet-facing"}), "legacy", "cannot change the scheme"),
        (
            ingress(annotations={"scheme": "internet-facing", "lbc/replace-load-balancer": "internet-facing"}),
            "legacy",
            "scheme",
        ),
        (ingress(ingressClassName="nginx"), "legacy", "no IngressClass nginx"),
    ],
)
def test_what_aws_cannot_change_in_place_is_refused(lab, adopt, obj, balancer, said):
    lab.sandbox.add_load_balancer("legacy", {80: "HTTP"})
    result = adopt(obj, balancer)
    assert result.exit_code == 1 and said in result.output and "add-tags" not in result.output


def test_an_nlb_of_the_in_tree_provider_keeps_its_address(lab, adopt):
    subnets = [subnet.id for subnet in lab.sandbox.subnets if not subnet.public]
    tags = [{"Key": "kubernetes.io/service-name", "Value": "shop/old"}]
    lab.aws.elb("CreateLoadBalancer", Name="legacy", Type="network", Scheme="internal", Subnets=subnets, Tags=tags)
    lab.delete("Service", "web")
    steps = json.loads(adopt(nlb()).stdout)["steps"]
    assert "in-tree cloud provider" in steps[0]["text"]
    run_tagging(lab, steps)
    lab.apply(nlb(annotations={"lbc/adopt": lab.aws.balancer()["LoadBalancerArn"], "lbc/accept-takeover": "true"}))
    lab.start()
    lab.settle(30)
    assert lab.aws.balancer()["LoadBalancerName"] == "legacy" and 80 in lab.aws.listeners()
