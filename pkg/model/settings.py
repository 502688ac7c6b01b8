"""The flags and feature gates that shape what is built and how it is deployed."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Gate:
    default: bool
    help: str


GATES = {
    "ALBGatewayAPI": Gate(True, "Serve Gateways with ALBs."),
    "ALBSingleSubnet": Gate(False, "Allow an ALB in one subnet, for accounts that AWS permits it."),
    "ALBTargetControlAgent": Gate(False, "Inject the target control sidecar."),
    "EnableCertificateManagement": Gate(False, "Request ACM certificates for Ingresses that ask for one."),
    "EnableDefaultTagsLowPriority": Gate(False, "An object's tags win over `--default-tags`."),
    "EnableIPTargetType": Gate(True, "Allow ip targets."),
    "EnableRGTAPI": Gate(False, "Read tags through the Resource Groups Tagging API."),
    "EnableServiceController": Gate(True, "Manage NLBs for Services."),
    "EnableTCPUDPListener": Gate(False, "Serve a port that is listed for TCP and UDP with one TCP_UDP listener."),
    "EndpointsFailOpen": Gate(True, "With no ready endpoint, keep those on nodes whose state is unknown."),
    "EnhancedDefaultBehavior": Gate(False, "Switch off mutual TLS and ALPN when no annotation names them."),
    "GatewayListenerSet": Gate(True, "Attach ListenerSets to Gateways."),
    "GlobalAcceleratorController": Gate(False, "Manage Global Accelerators."),
    "IngressPlanAnnotation": Gate(False, "Write what is built for a group into an annotation of its first Ingress."),
    "LBCapacityReservation": Gate(True, "Manage capacity reservations."),
    "ListenerRulesTagging": Gate(True, "Tag listeners and rules."),
    "NLBGatewayAPI": Gate(True, "Serve Gateways with NLBs."),
    "NLBHealthCheckAdvancedConfig": Gate(True, "Allow timeouts and success codes in an NLB's health checks."),
    "NLBSecurityGroup": Gate(True, "Give new NLBs security groups."),
    "ServiceTypeLoadBalancerOnly": Gate(False, "Ignore Services of any other type."),
    "SubnetDiscoveryByReachability": Gate(True, "With no tagged subnet, choose by route table."),
    "SubnetsClusterTagCheck": Gate(True, "Skip subnets that are tagged only for other clusters."),
    "WeightedTargetGroups": Gate(True, "Allow several target groups in one forward action."),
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
    takeover: str = "hold"
    default_pca_arn: str = ""
    import_tls_secrets: bool = False
    status_annotation: bool = True

    @property
    def manages_certificates(self) -> bool:
        return self.import_tls_secrets or self.enabled("EnableCertificateManagement")

    def enabled(self, gate: str) -> bool:
        return self.feature_gates.get(gate, GATES[gate].default)
