"""The flags and feature gates that shape what is built and how it is deployed."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class FeatureGate:
    default: bool
    help: str


FEATURE_GATES = {
    "ALBGatewayAPI": FeatureGate(True, "Serve Gateways with ALBs."),
    "ALBSingleSubnet": FeatureGate(False, "Allow an ALB in one subnet, for accounts that AWS permits it."),
    "ALBTargetControlAgent": FeatureGate(False, "Inject the target control sidecar."),
    "EnableCertificateManagement": FeatureGate(False, "Request ACM certificates for Ingresses that ask for one."),
    "EnableDefaultTagsLowPriority": FeatureGate(False, "An object's tags win over `--default-tags`."),
    "EnableIPTargetType": FeatureGate(True, "Allow ip targets."),
    "EnableRGTAPI": FeatureGate(False, "Read tags through the Resource Groups Tagging API."),
    "EnableServiceController": FeatureGate(True, "Manage NLBs for Services."),
    "EnableTCPUDPListener": FeatureGate(
        False, "Serve a port that is listed for TCP and UDP with one TCP_UDP listener."
    ),
    "EndpointsFailOpen": FeatureGate(True, "With no ready endpoint, keep those on nodes whose state is unknown."),
    "EnhancedDefaultBehavior": FeatureGate(False, "Switch off mutual TLS and ALPN when no annotation names them."),
    "GatewayListenerSet": FeatureGate(True, "Attach ListenerSets to Gateways."),
    "GlobalAcceleratorController": FeatureGate(False, "Manage Global Accelerators."),
    "IngressPlanAnnotation": FeatureGate(
        False, "Write what is built for a group into an annotation of its first Ingress."
    ),
    "LBCapacityReservation": FeatureGate(True, "Manage capacity reservations."),
    "ListenerRulesTagging": FeatureGate(True, "Tag listeners and rules."),
    "NLBGatewayAPI": FeatureGate(True, "Serve Gateways with NLBs."),
    "NLBHealthCheckAdvancedConfig": FeatureGate(True, "Allow timeouts and success codes in an NLB's health checks."),
    "NLBSecurityGroup": FeatureGate(True, "Give new NLBs security groups."),
    "ServiceTypeLoadBalancerOnly": FeatureGate(False, "Ignore Services of any other type."),
    "SubnetDiscoveryByReachability": FeatureGate(True, "With no tagged subnet, choose by route table."),
    "SubnetsClusterTagCheck": FeatureGate(True, "Skip subnets that are tagged only for other clusters."),
    "WeightedTargetGroups": FeatureGate(True, "Allow several target groups in one forward action."),
}


@dataclass(frozen=True)
class Settings:
    """Each field is the flag of the same name. The flags' declarations hold the help."""

    cluster_name: str
    aws_vpc_id: str = ""
    watch_namespace: str = ""
    feature_gates: dict[str, bool] = field(default_factory=dict)
    ingress_class: str = "alb"
    load_balancer_class: str = "service.k8s.aws/nlb"
    default_target_type: str = "instance"
    default_load_balancer_scheme: str = "internal"
    default_ssl_policy: str = "ELBSecurityPolicy-2016-08"
    default_tags: dict[str, str] = field(default_factory=dict)
    external_managed_tags: tuple[str, ...] = ()
    allowed_certificate_authority_arns: tuple[str, ...] = ()
    required_secrets_label: str = ""
    tolerate_non_existent_backend_service: bool = True
    tolerate_non_existent_backend_action: bool = True
    disable_ingress_class_annotation: bool = False
    disable_ingress_group_name_annotation: bool = False
    enable_backend_security_group: bool = True
    enable_manage_backend_security_group_rules: bool = False
    backend_security_group: str = ""
    disable_restricted_sg_rules: bool = False
    service_target_eni_security_group_tags: dict[str, str] = field(default_factory=dict)
    enable_waf: bool = True
    enable_wafv2: bool = True
    enable_shield: bool = True
    enable_endpoint_slices: bool = True
    enable_pod_readiness_gate_inject: bool = True
    max_targets_per_target_group: int = 0
    quic_environment_variable_name: str = "AWS_LBC_QUIC_SERVER_ID"
    switch_timeout: float = 300
    keep_old_rules_for: float = 300
    takeover: str = "hold"
    default_pca_arn: str = ""
    import_tls_secrets: bool = False
    status_annotation: bool = True

    @property
    def manages_certificates(self) -> bool:
        return self.import_tls_secrets or self.enabled("EnableCertificateManagement")

    def enabled(self, gate: str) -> bool:
        return self.feature_gates.get(gate, FEATURE_GATES[gate].default)
