"""The load balancers that the contract tests share, and the parts of their rules."""

import contextlib
import itertools

from e2e.manifests import deployment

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
