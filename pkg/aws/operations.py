"""Every AWS call that we can make. The client refuses any other, and a test checks the IAM policy against this list."""

_CALLS = {
    "elbv2": """
        CreateLoadBalancer DeleteLoadBalancer DescribeLoadBalancers SetSubnets SetSecurityGroups SetIpAddressType
        DescribeLoadBalancerAttributes ModifyLoadBalancerAttributes ModifyIpPools
        DescribeCapacityReservation ModifyCapacityReservation
        CreateTargetGroup DeleteTargetGroup DescribeTargetGroups ModifyTargetGroup
        DescribeTargetGroupAttributes ModifyTargetGroupAttributes
        RegisterTargets DeregisterTargets DescribeTargetHealth
        CreateListener DeleteListener DescribeListeners ModifyListener
        DescribeListenerAttributes ModifyListenerAttributes
        AddListenerCertificates RemoveListenerCertificates DescribeListenerCertificates DescribeTrustStores
        CreateRule DeleteRule DescribeRules ModifyRule SetRulePriorities
        AddTags RemoveTags DescribeTags DescribeAccountLimits
    """,
    "ec2": """
        DescribeVpcs DescribeSubnets DescribeRouteTables DescribeAvailabilityZones
        DescribeInstances DescribeNetworkInterfaces
        CreateSecurityGroup DeleteSecurityGroup DescribeSecurityGroups
        AuthorizeSecurityGroupIngress RevokeSecurityGroupIngress CreateTags DeleteTags
        CreateVpcEndpointServiceConfiguration DeleteVpcEndpointServiceConfigurations
        DescribeVpcEndpointServiceConfigurations ModifyVpcEndpointServiceConfiguration
        DescribeVpcEndpointServicePermissions ModifyVpcEndpointServicePermissions DescribeVpcEndpointConnections
        RejectVpcEndpointConnections
    """,
    "acm": """
        ListCertificates DescribeCertificate ListTagsForCertificate AddTagsToCertificate
        RequestCertificate ImportCertificate GetCertificate DeleteCertificate
    """,
    "route53": "ListHostedZones ChangeResourceRecordSets",
    "globalaccelerator": """
        CreateAccelerator DeleteAccelerator DescribeAccelerator ListAccelerators UpdateAccelerator
        CreateListener DeleteListener ListListeners UpdateListener
        CreateEndpointGroup DeleteEndpointGroup ListEndpointGroups UpdateEndpointGroup
        ListTagsForResource TagResource UntagResource
    """,
    "wafv2": "AssociateWebACL DisassociateWebACL GetWebACLForResource ListWebACLs ListResourcesForWebACL",
    "waf-regional": "AssociateWebACL DisassociateWebACL GetWebACLForResource ListWebACLs ListResourcesForWebACL",
    "shield": "GetSubscriptionState CreateProtection DescribeProtection DeleteProtection",
    "resourcegroupstaggingapi": "GetResources",
    "sts": "AssumeRole",
}
OPERATIONS = {service: frozenset(names.split()) for service, names in _CALLS.items()}
_IAM_PREFIXES = {"elbv2": "elasticloadbalancing", "resourcegroupstaggingapi": "tag"}
# Sent twice, each makes a second resource, or is refused in a way that hides that the first was ours. Any other write
# has a token, has the same effect twice, or is refused with a code that has us read again.
NOT_IDEMPOTENT = (
    ("acm", "ImportCertificate"),
    ("route53", "ChangeResourceRecordSets"),
    ("ec2", "CreateVpcEndpointServiceConfiguration"),
    ("shield", "CreateProtection"),
)


def iam_action(service: str, operation: str) -> str:
    return f"{_IAM_PREFIXES.get(service, service)}:{operation}"


def is_write(operation: str) -> bool:
    return not operation.startswith(("Describe", "List", "Get", "Assume"))


# How `--aws-api-endpoints`, `--aws-api-throttle` and the metrics name the services.
SERVICE_IDS = {
    "elbv2": "Elastic Load Balancing v2",
    "ec2": "EC2",
    "acm": "ACM",
    "route53": "Route 53",
    "globalaccelerator": "Global Accelerator",
    "wafv2": "WAFV2",
    "waf-regional": "WAF Regional",
    "shield": "Shield",
    "resourcegroupstaggingapi": "Resource Groups Tagging API",
    "sts": "STS",
}
