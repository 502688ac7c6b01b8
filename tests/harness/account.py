"""What a sandbox holds, read through AWS's operations and with none of the controller's code."""

from pkg.sandbox.account import AwsFault
from pkg.sandbox.answering import Incoming, matching_rule
from pkg.sandbox.services.elbv2.targets import is_reached, receiving

_CLIENT = "192.0.2.1"


class Account:
    def __init__(self, sandbox):
        self.sandbox = sandbox

    def elb(self, operation, **params):
        return self.sandbox.call("elbv2", operation, **params)

    def balancers(self):
        return self.elb("DescribeLoadBalancers")["LoadBalancers"]

    def balancer(self):
        (only,) = self.balancers()
        return only

    def listeners(self, balancer=None):
        response = self.elb("DescribeListeners", LoadBalancerArn=(balancer or self.balancer())["LoadBalancerArn"])
        return {listener["Port"]: listener for listener in response["Listeners"]}

    def rules(self, listener):
        """In their order, the default one last."""
        rules = self.elb("DescribeRules", ListenerArn=listener["ListenerArn"])["Rules"]
        return sorted(rules, key=lambda rule: 10**6 if rule["IsDefault"] else int(rule["Priority"]))

    def deny(self, listener, priority, path):
        """Adds a rule as somebody else would, which answers 403."""
        return self.elb(
            "CreateRule",
            ListenerArn=listener["ListenerArn"],
            Priority=priority,
            Conditions=[{"Field": "path-pattern", "Values": [path]}],
            Actions=[{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "403"}}],
        )["Rules"][0]["RuleArn"]

    def groups(self):
        return self.elb("DescribeTargetGroups")["TargetGroups"]

    def tags(self, arn):
        tags = self.elb("DescribeTags", ResourceArns=[arn])["TagDescriptions"][0].get("Tags", [])
        return {tag["Key"]: tag["Value"] for tag in tags}

    def targets(self, arn=None):
        """The ids of those that are not draining, in one group or in all."""
        arns = [arn] if arn else [group["TargetGroupArn"] for group in self.groups()]
        targets = []
        for group_arn in arns:
            targets += self.elb("DescribeTargetHealth", TargetGroupArn=group_arn)["TargetHealthDescriptions"]
        return {target["Target"]["Id"] for target in targets if target["TargetHealth"]["State"] != "draining"}

    def security_groups(self):
        return self.sandbox.call("ec2", "DescribeSecurityGroups")["SecurityGroups"]

    def admit(self, group, source, low, high=None):
        """Opens TCP ports of a security group to a CIDR or to another group, as a user would."""
        senders = {"IpRanges": [{"CidrIp": source}]} if "/" in source else {"UserIdGroupPairs": [{"GroupId": source}]}
        rule = {"IpProtocol": "tcp", "FromPort": low, "ToPort": high or low} | senders
        self.sandbox.call("ec2", "AuthorizeSecurityGroupIngress", GroupId=group, IpPermissions=[rule])

    def node_rules(self):
        """The port ranges that we opened on the nodes."""
        rules = (rule for group in self.security_groups() for rule in group.get("IpPermissions", ()))
        return {(rule["FromPort"], rule["ToPort"]) for rule in rules if "targetGroupBinding" in str(rule)}

    def action(self, path="/", host="example.com", port=80, balancer=None):
        """The last action of the first rule that a request meets."""
        listener = self.listeners(balancer)[port]
        request = Incoming(method="GET", host=host, path=path, query="", headers=[], source=_CLIENT)
        with self.sandbox.locked() as account:
            rule = matching_rule(account.listeners[listener["ListenerArn"]], request)
            return self.elb("DescribeRules", RuleArns=[rule.arn])["Rules"][0]["Actions"][-1]

    def route(self, *request, **more):
        """The name of the Service that answers, with a `!` if it has no target that does; else the status."""
        action = self.action(*request, **more)
        if action["Type"] != "forward":
            return int((action.get("FixedResponseConfig") or action["RedirectConfig"])["StatusCode"][-3:])
        arn = max(action["ForwardConfig"]["TargetGroups"], key=lambda group: group.get("Weight", 1))["TargetGroupArn"]
        resource = next(value for key, value in self.tags(arn).items() if key.endswith("/resource"))
        with self.sandbox.locked() as account:
            group = account.target_groups[arn]
            is_served = any(is_reached(account, group, target, _CLIENT) for target in receiving(account, group))
        return resource.rpartition(":")[0].rpartition("-")[2] + "!" * (not is_served)

    def everything(self):
        """All that the load balancers consist of, as one value to search or compare."""
        parts = []
        for balancer in self.balancers():
            arn = balancer["LoadBalancerArn"]
            parts += [balancer, self.tags(arn), self.elb("DescribeLoadBalancerAttributes", LoadBalancerArn=arn)]
            parts.append(self.elb("DescribeCapacityReservation", LoadBalancerArn=arn))
            for listener in self.listeners(balancer).values():
                its = {"ListenerArn": listener["ListenerArn"]}
                parts += [listener, self.elb("DescribeListenerAttributes", **its)]
                parts += self.rules(listener) if balancer["Type"] == "application" else []
        for group in self.groups():
            arn = group["TargetGroupArn"]
            parts += [group, self.tags(arn), self.elb("DescribeTargetGroupAttributes", TargetGroupArn=arn)]
        return parts + self.security_groups()

    def fail(self, operation, code="InternalFailure", when=lambda call: True):
        """Refuses the operation until the returned function is called."""

        def refuse(call):
            if call.operation == operation and when(call):
                raise AwsFault(code, "refused by the test")

        self.sandbox.before_call.append(refuse)
        return lambda: self.sandbox.before_call.remove(refuse)

    def serving_group(self, address):
        """Makes somebody else's ALB, and returns the ARN of its one target group, which has this address on 8080."""
        arn = self.sandbox.add_target_group(name="theirs")
        subnets = self.sandbox.call(
            "ec2", "DescribeSubnets", Filters=[{"Name": "vpc-id", "Values": [self.sandbox.vpc_id]}]
        )
        by_zone = {subnet["AvailabilityZone"]: subnet["SubnetId"] for subnet in subnets["Subnets"]}
        (balancer,) = self.elb("CreateLoadBalancer", Name="theirs", Subnets=[*by_zone.values()], Scheme="internal")[
            "LoadBalancers"
        ]
        self.admit(self.sandbox.node_security_group, balancer["SecurityGroups"][0], 8080)
        forward = [{"Type": "forward", "TargetGroupArn": arn}]
        self.elb(
            "CreateListener",
            LoadBalancerArn=balancer["LoadBalancerArn"],
            Protocol="HTTP",
            Port=80,
            DefaultActions=forward,
        )
        self.elb("RegisterTargets", TargetGroupArn=arn, Targets=[{"Id": address, "Port": 8080}])
        return arn

    def add_cluster(self, name):
        """Makes room for a second cluster, and returns its node. Subnets that are tagged for one are no other's."""
        subnets, tag = (
            [subnet.id for subnet in self.sandbox.subnets],
            f"kubernetes.io/cluster/{self.sandbox.cluster_name}",
        )
        self.sandbox.call("ec2", "DeleteTags", Resources=subnets, Tags=[{"Key": tag}])
        group = self.sandbox.add_security_group(name=name, tags={f"kubernetes.io/cluster/{name}": ""})
        return self.sandbox.add_node(name, security_group=group)
