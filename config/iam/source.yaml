# The one source of the JSON policies beside it. Run config/generate.py after a change.
# PARTITION stands for the partition of an ARN. Null "false" means that the tag is there, and "true" that it is not.

# Becomes standard.json, china.json and govcloud.json. It grants nothing that upstream's policy does not.
controller:
  - &read
    Sid: Read
    Resource: "*"
    Action:
      - acm:DescribeCertificate
      - acm:ListCertificates
      - ec2:DescribeAvailabilityZones
      - ec2:DescribeInstances
      - ec2:DescribeNetworkInterfaces
      - ec2:DescribeRouteTables
      - ec2:DescribeSecurityGroups
      - ec2:DescribeSubnets
      - ec2:DescribeVpcs
      - elasticloadbalancing:DescribeCapacityReservation
      - elasticloadbalancing:DescribeListenerAttributes
      - elasticloadbalancing:DescribeListenerCertificates
      - elasticloadbalancing:DescribeListeners
      - elasticloadbalancing:DescribeLoadBalancerAttributes
      - elasticloadbalancing:DescribeLoadBalancers
      - elasticloadbalancing:DescribeRules
      - elasticloadbalancing:DescribeTags
      - elasticloadbalancing:DescribeTargetGroupAttributes
      - elasticloadbalancing:DescribeTargetGroups
      - elasticloadbalancing:DescribeTargetHealth
      - elasticloadbalancing:DescribeTrustStores
      - shield:DescribeProtection
      - shield:GetSubscriptionState
      - waf-regional:GetWebACLForResource
      - wafv2:GetWebACLForResource

  # We never call these. AWS asks for them, of the caller, while it carries out our calls.
  - Sid: IndirectUse
    Resource: "*"
    Action:
      - cognito-idp:DescribeUserPoolClient
      - ec2:DescribeAccountAttributes
      - ec2:DescribeAddresses
      - ec2:DescribeCoipPools
      - ec2:DescribeInternetGateways
      - ec2:DescribeIpamPools
      - ec2:DescribeVpcPeeringConnections
      - ec2:GetCoipPoolUsage
      - ec2:GetSecurityGroupsForVpc
      - elasticloadbalancing:SetWebAcl
      - iam:GetServerCertificate
      - iam:ListServerCertificates
  - &readWebAcls
    Sid: IndirectWebAcls
    Resource: "*"
    Action: [waf-regional:GetWebACL, wafv2:GetWebACL]
  - Sid: IndirectServiceRole
    Resource: "*"
    Action: [iam:CreateServiceLinkedRole]
    Condition:
      StringEquals: {iam:AWSServiceName: elasticloadbalancing.amazonaws.com}

  - Sid: CreateWithOurTag
    Resource: "*"
    Action: [elasticloadbalancing:CreateLoadBalancer, elasticloadbalancing:CreateTargetGroup]
    Condition:
      "Null": &asksForTag {aws:RequestTag/elbv2.k8s.aws/cluster: "false"}
  - Sid: ChangeWhatHasOurTag
    Resource: "*"
    Action:
      - ec2:DeleteSecurityGroup
      - elasticloadbalancing:DeleteLoadBalancer
      - elasticloadbalancing:DeleteTargetGroup
      - elasticloadbalancing:ModifyCapacityReservation
      - elasticloadbalancing:ModifyIpPools
      - elasticloadbalancing:ModifyListenerAttributes
      - elasticloadbalancing:ModifyLoadBalancerAttributes
      - elasticloadbalancing:ModifyTargetGroup
      - elasticloadbalancing:ModifyTargetGroupAttributes
      - elasticloadbalancing:SetIpAddressType
      - elasticloadbalancing:SetSecurityGroups
      - elasticloadbalancing:SetSubnets
    Condition:
      "Null": {aws:ResourceTag/elbv2.k8s.aws/cluster: "false"}

  # Our tag can be set only at creation, so the role cannot claim what it did not make.
  - Sid: TagNewBalancersAndTargetGroups
    Resource:
      - &alb arn:PARTITION:elasticloadbalancing:*:*:loadbalancer/app/*/*
      - &nlb arn:PARTITION:elasticloadbalancing:*:*:loadbalancer/net/*/*
      - &targetGroup arn:PARTITION:elasticloadbalancing:*:*:targetgroup/*/*
    Action: [elasticloadbalancing:AddTags]
    Condition:
      StringEquals: {elasticloadbalancing:CreateAction: [CreateLoadBalancer, CreateTargetGroup]}
      "Null": *asksForTag
  - Sid: TagNewSecurityGroups
    Resource: &securityGroup arn:PARTITION:ec2:*:*:security-group/*
    Action: [ec2:CreateTags]
    Condition:
      StringEquals: {ec2:CreateAction: CreateSecurityGroup}
      "Null": *asksForTag
  - Sid: ChangeOtherTags
    Resource: [*alb, *nlb, *targetGroup, *securityGroup]
    Action: [ec2:CreateTags, ec2:DeleteTags, elasticloadbalancing:AddTags, elasticloadbalancing:RemoveTags]
    Condition:
      "Null": {aws:RequestTag/elbv2.k8s.aws/cluster: "true", aws:ResourceTag/elbv2.k8s.aws/cluster: "false"}

  # Listeners and rules have no tags where ListenerRulesTagging is off.
  - Sid: Routing
    Resource: "*"
    Action:
      - elasticloadbalancing:AddListenerCertificates
      - elasticloadbalancing:CreateListener
      - elasticloadbalancing:CreateRule
      - elasticloadbalancing:DeleteListener
      - elasticloadbalancing:DeleteRule
      - elasticloadbalancing:ModifyListener
      - elasticloadbalancing:ModifyRule
      - elasticloadbalancing:RemoveListenerCertificates
      - elasticloadbalancing:SetRulePriorities
  - Sid: TagRouting
    Resource:
      - arn:PARTITION:elasticloadbalancing:*:*:listener/app/*/*/*
      - arn:PARTITION:elasticloadbalancing:*:*:listener/net/*/*/*
      - arn:PARTITION:elasticloadbalancing:*:*:listener-rule/app/*/*/*
      - arn:PARTITION:elasticloadbalancing:*:*:listener-rule/net/*/*/*
    Action: [elasticloadbalancing:AddTags, elasticloadbalancing:RemoveTags]

  # A binding may name a target group that someone else made, and the nodes' security groups are never ours.
  - Sid: Targets
    Resource: *targetGroup
    Action: [elasticloadbalancing:DeregisterTargets, elasticloadbalancing:RegisterTargets]
  - Sid: SecurityGroups
    Resource: "*"
    Action: [ec2:AuthorizeSecurityGroupIngress, ec2:CreateSecurityGroup, ec2:RevokeSecurityGroupIngress]

  - Sid: Protection
    Resource: "*"
    Action:
      - shield:CreateProtection
      - shield:DeleteProtection
      - waf-regional:AssociateWebACL
      - waf-regional:DisassociateWebACL
      - wafv2:AssociateWebACL
      - wafv2:DisassociateWebACL

# The rest are the same in every partition.

# To add for the EnableRGTAPI feature gate, or for a web ACL given by name.
lookups:
  - &lookups
    Sid: Lookups
    Resource: "*"
    Action: [tag:GetResources, wafv2:ListWebACLs]

# To add for bindings to another account's target groups. IAM refuses it until ROLE_ARN is filled in.
cross-account:
  - Sid: AssumeBindingRole
    Resource: ROLE_ARN
    # The session tags of EKS Pod Identity are transitive, and passing them on needs the second.
    Action: [sts:AssumeRole, sts:TagSession]

# To add for the EnableCertificateManagement feature gate. It grants nothing that upstream's policy for it does not.
certificates:
  - &readCertificates
    Sid: ReadCertificates
    Resource: "*"
    Action: [acm:ListTagsForCertificate, route53:ListHostedZones]
  - Sid: RequestWithOurTag
    Resource: "*"
    Action: [acm:RequestCertificate]
    Condition:
      "Null": *asksForTag
  - &deleteCertificates
    Sid: DeleteCertificatesWithOurTag
    Resource: "*"
    Action: [acm:DeleteCertificate]
    Condition:
      "Null": &hasTag {aws:ResourceTag/elbv2.k8s.aws/cluster: "false"}
  - Sid: TagCertificates
    Resource: "*"
    Action: [acm:AddTagsToCertificate]
  - Sid: ValidationRecords
    Resource: "*"
    Action: [route53:ChangeResourceRecordSets]
    Condition:
      ForAllValues:StringEquals: {route53:ChangeResourceRecordSetsRecordTypes: [CNAME]}
      ForAllValues:StringLike: {route53:ChangeResourceRecordSetsNormalizedRecordNames: ["_*"]}
  - Sid: IndirectPrivateCa
    Resource: "*"
    Action: [acm-pca:GetCertificate, acm-pca:IssueCertificate, acm-pca:ListPermissions]

# To add for --import-tls-secrets.
tls-secrets:
  - &readImports
    Sid: ReadImports
    Resource: "*"
    Action: [acm:GetCertificate, acm:ListTagsForCertificate]
  - Sid: ImportWithOurTag
    Resource: "*"
    Action: [acm:AddTagsToCertificate, acm:ImportCertificate]
    Condition:
      "Null": *asksForTag
  - Sid: RenewWhatHasOurTag
    Resource: "*"
    Action: [acm:ImportCertificate]
    Condition:
      "Null": *hasTag
  - *deleteCertificates

# To add for the GlobalAcceleratorController feature gate. It grants nothing that upstream's policy for it does not.
accelerators:
  - &readAccelerators
    Sid: ReadAccelerators
    Resource: "*"
    Action:
      - globalaccelerator:ListAccelerators
      - globalaccelerator:ListEndpointGroups
      - globalaccelerator:ListListeners
      - globalaccelerator:ListTagsForResource
  - &describeAccelerators
    Sid: DescribeOurAccelerators
    Resource: &accelerator arn:aws:globalaccelerator::*:accelerator/*
    Action: [globalaccelerator:DescribeAccelerator]
    Condition: &ourAccelerator
      "Null": *hasTag
      StringEquals: {aws:ResourceTag/aga.k8s.aws/resource: GlobalAccelerator}
  - Sid: CreateWithOurTags
    Resource: "*"
    Action: [globalaccelerator:CreateAccelerator, globalaccelerator:TagResource]
    Condition:
      "Null": *asksForTag
      StringEquals: {aws:RequestTag/aga.k8s.aws/resource: GlobalAccelerator}
  - Sid: ChangeOurAccelerators
    Resource: *accelerator
    Action:
      - globalaccelerator:CreateEndpointGroup
      - globalaccelerator:CreateListener
      - globalaccelerator:DeleteAccelerator
      - globalaccelerator:DeleteEndpointGroup
      - globalaccelerator:DeleteListener
      - globalaccelerator:UpdateAccelerator
      - globalaccelerator:UpdateEndpointGroup
      - globalaccelerator:UpdateListener
    Condition: *ourAccelerator
  - Sid: ChangeOtherTags
    Resource: *accelerator
    Action: [globalaccelerator:TagResource, globalaccelerator:UntagResource]
    Condition:
      "Null": {aws:RequestTag/elbv2.k8s.aws/cluster: "true", aws:ResourceTag/elbv2.k8s.aws/cluster: "false"}
      StringEquals: {aws:ResourceTag/aga.k8s.aws/resource: GlobalAccelerator}
  - Sid: IndirectServiceRole
    Resource: "*"
    Action: [iam:CreateServiceLinkedRole]
    Condition:
      StringEquals: {iam:AWSServiceName: globalaccelerator.amazonaws.com}
  - Sid: IndirectUse
    Resource: "*"
    Action: [ec2:DescribeRegions]

# To add for the annotation lbc/endpoint-service.
endpoint-services:
  - &readEndpointServices
    Sid: ReadEndpointServices
    Resource: "*"
    Action:
      - ec2:DescribeVpcEndpointConnections
      - ec2:DescribeVpcEndpointServiceConfigurations
      - ec2:DescribeVpcEndpointServicePermissions
  - Sid: CreateWithOurTag
    Resource: "*"
    Action: [ec2:CreateVpcEndpointServiceConfiguration]
    Condition:
      "Null": *asksForTag
  - Sid: TagNewEndpointServices
    Resource: &endpointService arn:*:ec2:*:*:vpc-endpoint-service/*
    Action: [ec2:CreateTags]
    Condition:
      StringEquals: {ec2:CreateAction: CreateVpcEndpointServiceConfiguration}
  - Sid: ChangeWhatHasOurTag
    Resource: *endpointService
    Action:
      - ec2:CreateTags
      - ec2:DeleteTags
      - ec2:DeleteVpcEndpointServiceConfigurations
      - ec2:ModifyVpcEndpointServiceConfiguration
      - ec2:ModifyVpcEndpointServicePermissions
      - ec2:RejectVpcEndpointConnections
    Condition:
      "Null": *hasTag

# For a shadow and for the commands, in place of the controller's policy.
read-only:
  - *read
  - *readWebAcls
  - *lookups
  - *readCertificates
  - *readImports
  - *readAccelerators
  - *describeAccelerators
  - *readEndpointServices
  - Sid: ListTheFleet
    Resource: "*"
    Action:
      - elasticloadbalancing:DescribeAccountLimits
      - waf-regional:ListResourcesForWebACL
      - waf-regional:ListWebACLs
      - wafv2:ListResourcesForWebACL
