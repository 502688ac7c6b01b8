"""Listeners, to and from the structures of ELB's API."""

import msgspec

from pkg.aws.rule_codec import decode_actions, encode_actions, fields_of
from pkg.k8s.meta import Json
from pkg.model.stack import Listener, MutualTls


def decode_listener(described: Json) -> Listener:
    protocol = described["Protocol"]
    certificates = [certificate["CertificateArn"] for certificate in described.get("Certificates", ())]
    alpn_policies = described.get("AlpnPolicy") or ["None"]
    return Listener(
        id=str(described["Port"]),
        port=described["Port"],
        protocol=protocol,
        default_actions=decode_actions(described["DefaultActions"]),
        certificate=certificates[0] if certificates else None,
        ssl_policy=described.get("SslPolicy"),
        alpn_policy=alpn_policies[0] if protocol == "TLS" else None,
        mutual_tls=_decode_mutual_tls(described.get("MutualAuthentication", {})) if protocol == "HTTPS" else None,
        arn=described["ListenerArn"],
    )


def _decode_mutual_tls(described: Json) -> MutualTls:
    mode = described.get("Mode", "off")
    return msgspec.convert(described, MutualTls) if mode == "verify" else MutualTls(mode)


def encode_listener(listener: Listener) -> dict[str, Json]:
    """Returns the parameters of CreateListener and ModifyListener, by the field that they set."""
    actions = encode_actions(listener.default_actions, listener.client_secret)
    return {
        "protocol": {"Port": listener.port, "Protocol": listener.protocol},
        "default_actions": {"DefaultActions": actions},
        "client_secret": {"DefaultActions": actions},
        "certificate": {"Certificates": listener.certificate and [{"CertificateArn": listener.certificate}]},
        "ssl_policy": {"SslPolicy": listener.ssl_policy},
        "alpn_policy": {"AlpnPolicy": listener.alpn_policy and [listener.alpn_policy]},
        "mutual_tls": {"MutualAuthentication": listener.mutual_tls and _encode_mutual_tls(listener.mutual_tls)},
    }


def _encode_mutual_tls(mutual_tls: MutualTls) -> Json:
    fields = fields_of(mutual_tls)
    if mutual_tls.mode == "verify":
        return fields
    return {name: value for name, value in fields.items() if name in ("Mode", "TrustStoreArn")}
