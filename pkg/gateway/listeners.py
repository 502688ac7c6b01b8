"""One AWS listener for all of a Gateway's listeners on a port: its protocol, certificates and attributes."""

from collections.abc import Sequence

from msgspec.structs import replace

from pkg.gateway.attachment import Slot, is_granted
from pkg.gateway.balancer import BalancerSetup
from pkg.gateway.configuration import Fault, attributes
from pkg.k8s.gateway_settings import ListenerSettings
from pkg.model.problems import ConfigError
from pkg.model.routing import text_response
from pkg.model.stack import Listener, MutualTls

_WITH_QUIC = {"UDP": "QUIC", "TCP_UDP": "TCP_QUIC"}
NO_CLIENT_VALIDATION = Fault(
    "NoValidCACertificate",
    "the Gateway demands client certificates, and AWS can check them only against a trust store",
    "Give an HTTPS listener the mutualAuthentication mode verify in a LoadBalancerConfiguration",
)


def lacks_client_validation(setup: BalancerSetup, listener: Listener) -> bool:
    validation = setup.gateway.spec.tls.client_validation(listener.port)
    if validation is None or listener.protocol not in ("HTTPS", "TLS"):
        return False
    verifies = listener.mutual_tls is not None and listener.mutual_tls.mode == "verify"
    demanded = validation.mode != "AllowInsecureFallback"
    if verifies or not demanded:
        wrong = f"its CA certificates are not used: the LoadBalancerConfiguration decides for port {listener.port}"
        setup.problems.warn(setup.gateway.ref, "spec.tls.frontend", wrong, "Keep its trust store equal to them")
    return demanded and not verifies


def settings_for(setup: BalancerSetup, slots: Sequence[Slot]) -> tuple[str, ListenerSettings]:
    """With the protocol under which they are filed."""
    protocols = {slot.protocol for slot in slots}
    protocol = "TCP_UDP" if len(protocols) > 1 else protocols.pop()
    name, listed = f"{protocol}:{slots[0].spec.port}", setup.configuration.balancer.listener_configurations
    return protocol, next(
        (found for found in reversed(listed) if found.protocol_port.upper() == name), ListenerSettings()
    )


def build_listener(setup: BalancerSetup, slots: Sequence[Slot], live: Listener | None) -> Listener | None:
    """With an ALB's default action, and no rules. If it has no certificate: None, and the slots say why."""
    (protocol, given), port, settings = settings_for(setup, slots), slots[0].spec.port, setup.context.settings
    if given.quic_enabled and protocol not in _WITH_QUIC:
        raise ConfigError(f"port {port} is {protocol}, and QUIC needs UDP", "Remove quicEnabled")
    listener = Listener(
        id=str(port),
        port=port,
        protocol=_WITH_QUIC[protocol] if given.quic_enabled else protocol,
        default_actions=(text_response("404"),),
        attributes=None if protocol == "TLS" else attributes(given.listener_attributes),
        tags=setup.balancer.tags,
    )
    if protocol not in ("HTTPS", "TLS"):
        return listener
    try:
        default, *extra = dict.fromkeys(filter(None, (given.default_certificate, *given.certificates))) or _discover(
            setup, slots, live
        )
    except ConfigError as missing:
        for slot in slots:
            slot.fault = _without_certificate(setup, slot, missing)
        return None
    listener = replace(listener, certificate=default, extra_certificates=tuple(extra))
    listener = replace(listener, ssl_policy=given.ssl_policy or settings.default_ssl_policy)
    if protocol == "TLS":
        return replace(listener, alpn_policy=given.alpn_policy)
    return replace(listener, mutual_tls=_mutual_tls(setup, given))


def _discover(setup: BalancerSetup, slots: Sequence[Slot], live: Listener | None) -> Sequence[str]:
    """One hostname that nothing covers must not cost the others their listener."""
    hostnames = {slot.spec.hostname for slot in slots} | {
        name for slot in slots for found in slot.routes.values() for name in found
    }
    certificates: set[str] = set()
    faults = []
    for hostname in sorted(filter(None, hostnames)):
        try:
            certificates.update(setup.context.facts.certificates([hostname]))
        except ConfigError as fault:
            faults.append(fault)
    kept = (
        [live.certificate, *live.extra_certificates]
        if live and live.certificate and (faults or not certificates)
        else []
    )
    if not certificates and not kept:
        raise faults[0] if faults else ConfigError("it has no hostname to find a certificate for", "Add one")
    for found in faults:
        setup.problems.warn(setup.gateway.ref, f"the listener on port {slots[0].spec.port}", found.wrong, found.remedy)
    # Upstream's default among discovered certificates is the first by ARN.
    return list(dict.fromkeys([*kept, *sorted(certificates)]))


def _without_certificate(setup: BalancerSetup, slot: Slot, missing: ConfigError) -> Fault:
    for ref in slot.spec.tls.certificate_refs:
        if not is_granted(
            slot.parent,
            ref.group,
            ref.kind or "Secret",
            ref.namespace or slot.parent.namespace,
            ref.name,
            setup.context.view,
        ):
            return Fault(
                "RefNotPermitted", f"nothing lets it use {ref.namespace}/{ref.name}", "Use a certificate in ACM"
            )
    unused = "certificateRefs are not imported into ACM, and " if slot.spec.tls.certificate_refs else ""
    return Fault(
        "InvalidCertificateRef", unused + missing.wrong, "Put one in ACM, or name it in a LoadBalancerConfiguration"
    )


def _mutual_tls(setup: BalancerSetup, given: ListenerSettings) -> MutualTls | None:
    """Unlike an Ingress's, it goes when its setting does."""
    mutual = given.mutual_authentication
    if mutual is None or mutual.mode != "verify":
        return MutualTls(mutual.mode if mutual else "off")
    store = (
        mutual.trust_store
        if mutual.trust_store.startswith("arn:")
        else setup.context.facts.trust_store_arn(mutual.trust_store)
    )
    return MutualTls("verify", store, mutual.ignore_client_certificate_expiry, mutual.advertise_trust_store_ca_names)
