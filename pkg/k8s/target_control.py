"""The configuration of the target control sidecar. We may get it by name, and neither list nor watch it."""

from pkg.k8s.meta import Json, Kind, Object, Struct


class AgentSpec(Struct, frozen=True):
    image: str = ""
    data_address: str = ""
    control_address: str = ""
    destination_address: str = ""
    max_concurrency: int = 1
    tls_cert_path: str = ""
    tls_key_path: str = ""
    tls_security_policy: str = ""
    protocol_version: str = ""
    rust_log: str = ""
    resources: Json = {}


class AgentConfiguration(Object, frozen=True):
    KIND = "ALBTargetControlConfig"
    spec: AgentSpec = AgentSpec()


AGENT_CONFIGURATION = Kind(AgentConfiguration, "elbv2.k8s.aws/v1beta1", "albtargetcontrolconfigs", optional=True)
