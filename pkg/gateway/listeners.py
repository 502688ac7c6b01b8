"""One AWS listener for all of a Gateway's listeners on a port: its protocol, certificates and attributes."""

from collections.abc import Sequence

from msgspec.structs import replace

from pkg.building.certificate_loans import discover_for
from pkg.building.tls_secrets import listed_as
from pkg.gateway.attachment import ListenerSection
from pkg.gateway.balancer import BalancerSetup
from pkg.gateway.configuration import Fault, attributes
from pkg.gateway.rivals import drop_rivals
from pkg.gateway.secrets import kept_imports, placeholder_certificates, secret_certificates
from pkg.k8s.gateway import Gateway
from pkg.k8s.gateway_settings import ListenerSettings
from pkg.model.problems import ConfigError, Obstacle, Undetermined
from pkg.model.routing import text_response
from pkg.model.stack import Listener, MutualTls

_WITH_QUIC = {"UDP": "QUIC", "TCP_UDP": "TCP_QUIC"}
NO_CLIENT_VALIDATION = Fault(
    "NoValidCACertificate",
    "the Gateway demands client certificates, and AWS can check them only against a trust store",
    "Give an HTTPS listener the mutualAuthentication mode verify in a LoadBalancerConfiguration",
)


def frontend_field(gateway: Gateway) -> str:
    return f"spec.tls.frontend of {gateway.ref}"


def demands_client_certificates(gateway: Gateway, port: int, protocol: str) -> bool:
    validation = gateway.spec.tls.client_validation(port)
    return validation is not None and validation.mode != "AllowInsecureFallback" and protocol in ("HTTPS", "TLS")


def lacks_client_validation(setup: BalancerSetup, listener: Listener) -> bool:
    """Whether the Gateway demands client certificates on a listener that would not check them."""
    validation = setup.gateway.spec.tls.client_validation(listener.port)
    if validation is None or listener.protocol not in ("HTTPS", "TLS"):
        return False
    verifies = listener.mutual_tls is not None and listener.mutual_tls.mode == "verify"
    demanded = demands_client_certificates(setup.gateway, listener.port, listener.protocol)
    if verifies or not demanded:
        wrong = f"its CA certificates are not used: the LoadBalancerConfiguration decides for port {listener.port}"
        setup.problems.warn(setup.gateway.ref, "spec.tls.frontend", wrong, "Keep its trust store equal to them")
    return demanded and not verifies


def settings_for(setup: BalancerSetup, sections: Sequence[ListenerSection]) -> tuple[str, ListenerSettings]:
    """Returns the protocol of the sections of one port, and the settings that the configuration has for both."""
    protocols = {section.protocol for section in sections}
    protocol = "TCP_UDP" if len(protocols) > 1 else protocols.pop()
    for settings in reversed(setup.configuration.balancer.listener_configurations):
        if settings.protocol_port.upper() == f"{protocol}:{sections[0].spec.port}":
            return protocol, settings
    return protocol, ListenerSettings()


def build_listener(setup: BalancerSetup, sections: Sequence[ListenerSection], live: Listener | None) -> Listener | None:
    """Builds a listener with an ALB's default action and no rules.

    If it has no certificate, the result is None and the sections say why. A failed read never does that to one that
    exists.
    """
    protocol, given = settings_for(setup, sections)
    port, settings = sections[0].spec.port, setup.context.settings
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
        default, *extra = dict.fromkeys(_named_certificates(given) or _other_certificates(setup, sections, live))
    except Obstacle as missing:
        if live and isinstance(missing, Undetermined):
            raise
        for section in sections:
            section.fault = _without_certificate(setup, section, missing)
        return None
    listener = replace(listener, certificate=default, extra_certificates=tuple(extra))
    listener = replace(listener, ssl_policy=given.ssl_policy or settings.default_ssl_policy)
    if protocol == "TLS":
        return replace(listener, alpn_policy=given.alpn_policy)
    return replace(listener, mutual_tls=_mutual_tls(setup, given))


def _named_certificates(given: ListenerSettings) -> list[str]:
    return list(filter(None, (given.default_certificate, *given.certificates)))


def import_secrets(
    setup: BalancerSetup, section: ListenerSection, sections: Sequence[ListenerSection], live: Listener | None
) -> None:
    """Gives a section the certificates of its Secrets.

    If those cannot be used it keeps the ones that it has. With none it is served by a discovered certificate, or else
    is not in force.
    """
    is_named = _named_certificates(settings_for(setup, [section])[1])
    if is_named or section.protocol not in ("HTTPS", "TLS") or not setup.context.settings.import_tls_secrets:
        return
    try:
        section.certificates, faults = secret_certificates(setup.context, section, setup.gateway.ref)
    except Undetermined as unknown:
        if live:
            raise
        section.fault = Fault("InvalidCertificateRef", unknown.wrong, unknown.remedy)
        return
    faults += drop_rivals(setup.context, section, sections, live)
    if live and len(section.certificates) < len(section.spec.tls.certificate_refs):
        section.is_frozen = True
        section.certificates += kept_imports(setup.context, section, sections, live, setup.gateway.ref)
    if faults and not section.certificates:
        try:
            _discover(setup, [section], live)
        except ConfigError:
            section.certificates = placeholder_certificates(setup.context, section, setup.gateway.ref)
            if not section.certificates:
                section.fault = faults[0]
                return
    for fault in faults:
        setup.problems.warn(section.parent.ref, f"the listener {section.spec.name}", fault.wrong, fault.remedy)


def _other_certificates(setup: BalancerSetup, sections: Sequence[ListenerSection], live: Listener | None) -> list[str]:
    """Returns the certificates of a listener for which none is named: imported ones, and discovered ones."""
    imported = [listed_as(certificate) for section in sections for certificate in section.certificates]
    others = [section for section in sections if not section.certificates]
    is_frozen = any(section.is_frozen for section in sections)
    kept = _without_imports(setup, live.certificates) if live and is_frozen else []
    try:
        return [*imported, *(_discover(setup, others, live) if others else ()), *kept]
    except Obstacle as missing:
        if not imported:
            raise
        setup.problems.warn(setup.gateway.ref, f"the listener {others[0].spec.name}", missing.wrong, missing.remedy)
        return [*imported, *kept]


def _discover(setup: BalancerSetup, sections: Sequence[ListenerSection], live: Listener | None) -> Sequence[str]:
    """Finds certificates in ACM. One hostname that nothing covers must not cost the others their listener."""
    hostnames = {section.spec.hostname for section in sections}
    hostnames |= {name for section in sections for of_route in section.routes.values() for name in of_route}
    certificates: set[str] = set()
    faults = []
    for hostname in sorted(filter(None, hostnames)):
        try:
            certificates.update(discover_for(setup.gateway, hostname, live, setup.context))
        except Obstacle as fault:
            faults.append(fault)
    kept = list(live.certificates) if live and (faults or not certificates) else []
    if kept and setup.context.settings.import_tls_secrets:  # an import is only for those who may use its Secret now
        kept = _without_imports(setup, kept)
    if not certificates and not kept:
        faults.sort(key=lambda fault: isinstance(fault, ConfigError))  # a failed read may have hidden one
        raise faults[0] if faults else ConfigError("it has no hostname to find a certificate for", "Add one")
    for uncovered in faults:
        setup.problems.warn(
            setup.gateway.ref, f"the listener on port {sections[0].spec.port}", uncovered.wrong, uncovered.remedy
        )
    # Upstream's default among discovered certificates is the first by ARN.
    return list(dict.fromkeys([*kept, *sorted(certificates)]))


def _without_imports(setup: BalancerSetup, arns: Sequence[str]) -> list[str]:
    """Returns those of a listener's certificates that are not known to be from a Secret."""

    def is_import(arn: str) -> bool:
        try:
            ours = setup.context.facts.own_certificate(arn)
        except Undetermined:
            return False
        return bool(ours and ours.secret)

    return [arn for arn in arns if not is_import(arn)]


def _without_certificate(setup: BalancerSetup, section: ListenerSection, missing: Obstacle) -> Fault:
    for fault in secret_certificates(setup.context, section, setup.gateway.ref)[1]:
        return Fault(fault.reason, f"{fault.wrong}, and {missing.wrong}", fault.remedy)
    return Fault("InvalidCertificateRef", missing.wrong, "Put one in ACM, or name it in a LoadBalancerConfiguration")


def _mutual_tls(setup: BalancerSetup, given: ListenerSettings) -> MutualTls | None:
    """Returns the listener's mutual TLS. Unlike an Ingress's, it goes when its setting does."""
    mutual = given.mutual_authentication
    if mutual is None or mutual.mode != "verify":
        return MutualTls(mutual.mode if mutual else "off")
    store = (
        mutual.trust_store
        if mutual.trust_store.startswith("arn:")
        else setup.context.facts.trust_store_arn(mutual.trust_store)
    )
    return MutualTls("verify", store, mutual.ignore_client_certificate_expiry, mutual.advertise_trust_store_ca_names)
