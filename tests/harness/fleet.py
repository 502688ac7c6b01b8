"""Load balancers of other clusters, put straight into a sandbox with the tags that either controller gives them."""

from pkg.aws.client import tag_list
from pkg.model.stack import StackId


def add_albs(sandbox, count, *, cluster="other", secure=True, backends=1, tags_routing=True):
    """Each has a rule and a healthy target for each backend. A secure one redirects to HTTPS, and has a web ACL."""
    subnets = sandbox.call("ec2", "DescribeSubnets", Filters=[{"Name": "vpc-id", "Values": [sandbox.vpc_id]}])
    by_zone = {subnet["AvailabilityZone"]: subnet["SubnetId"] for subnet in subnets["Subnets"]}
    address = sandbox.assign_pod_ip(sandbox.nodes[0].name)
    tls = {"Certificates": [{"CertificateArn": sandbox.add_certificate("*.example.com")}]} if secure else {}
    acl = sandbox.add_web_acl("strict") if secure else None
    redirect = {"Type": "redirect", "RedirectConfig": {"Protocol": "HTTPS", "Port": "443", "StatusCode": "HTTP_301"}}
    not_found = {"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "404", "ContentType": "text/plain"}}

    def add(number):
        name, stack = f"fleet-{number}", StackId("ingress.k8s.aws", f"team/app{number}")

        def create(kind, resource_id, **params):
            is_tagged = tags_routing or kind not in ("Listener", "Rule")
            tags = {"Tags": tag_list(stack.tags(cluster, resource_id))} if is_tagged else {}
            return sandbox.call("elbv2", f"Create{kind}", **params, **tags)[f"{kind}s"][0][f"{kind}Arn"]

        arn = create("LoadBalancer", "LoadBalancer", Name=name, Subnets=[*by_zone.values()], Scheme="internal")
        listen = {"LoadBalancerArn": arn, "DefaultActions": [not_found], "Protocol": "HTTP", "Port": 80}
        if secure:
            create("Listener", "80", **listen | {"DefaultActions": [redirect]})
            listen |= {"Protocol": "HTTPS", "Port": 443} | tls
            sandbox.call("wafv2", "AssociateWebACL", ResourceArn=arn, WebACLArn=acl)
        listener = create("Listener", str(listen["Port"]), **listen)
        for place in range(1, backends + 1):
            settings = {"Protocol": "HTTP", "Port": 8080, "VpcId": sandbox.vpc_id, "TargetType": "ip"}
            group = create("TargetGroup", f"{stack.name}-s{place}:80", Name=f"{name}-{place}", **settings)
            sandbox.call("elbv2", "RegisterTargets", TargetGroupArn=group, Targets=[{"Id": address}])
            rule = {"Conditions": [{"Field": "path-pattern", "PathPatternConfig": {"Values": [f"/s{place}"]}}]}
            rule |= {"Actions": [{"Type": "forward", "TargetGroupArn": group}], "Priority": place}
            create("Rule", f"{listen['Port']}:{place}", ListenerArn=listener, **rule)
        return arn

    return [add(number) for number in range(count)]
