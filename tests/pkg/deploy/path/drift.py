"""What somebody does to a load balancer in the console, or to its bindings with kubectl."""

from pkg.k8s.bindings import BINDING

_BUSY = [{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "503"}}]


def _routing(world):
    for balancer in world.aws.balancers():
        for listener in world.aws.listeners(balancer).values():
            yield listener, world.aws.rules(listener)[:-1] if balancer["Type"] == "application" else []


def delete_rules(world):
    for _, rules in _routing(world):
        for rule in rules:
            world.aws.elb("DeleteRule", RuleArn=rule["RuleArn"])


def modify_rules(world):
    for _, rules in _routing(world):
        for rule in rules:
            world.aws.elb("ModifyRule", RuleArn=rule["RuleArn"], Actions=_BUSY)


def delete_listeners(world):
    """AWS refuses that for one which is a frontend NLB's target."""
    has_frontend = any(group["TargetType"] == "alb" for group in world.aws.groups())
    for listener, _ in list(_routing(world)):
        if not has_frontend or listener["Protocol"] == "TCP":
            world.aws.elb("DeleteListener", ListenerArn=listener["ListenerArn"])


def deregister_targets(world):
    for group in world.aws.groups():
        arn = group["TargetGroupArn"]
        for described in world.aws.elb("DescribeTargetHealth", TargetGroupArn=arn)["TargetHealthDescriptions"]:
            world.aws.elb("DeregisterTargets", TargetGroupArn=arn, Targets=[described["Target"]])


def revoke_node_rules(world):
    for group in world.aws.security_groups():
        if ours := [rule for rule in group.get("IpPermissions", ()) if "targetGroupBinding" in str(rule)]:
            for rule in ours:
                pairs = [pair for pair in rule.get("UserIdGroupPairs", ()) if pair.get("Description")]
                revoked = [rule | {"UserIdGroupPairs": pairs}]
                world.sandbox.call("ec2", "RevokeSecurityGroupIngress", GroupId=group["GroupId"], IpPermissions=revoked)


def delete_bindings(world):
    for binding in world.cluster.caches[BINDING].all():
        world.cluster.remove("TargetGroupBinding", binding.name)


OF_ROUTING = delete_rules, modify_rules, delete_listeners  # an edit repairs these
OF_TARGETS = deregister_targets, revoke_node_rules  # the audit does
