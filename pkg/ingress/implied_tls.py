"""An Ingress that has `spec.tls`, and says nothing about its ports. Upstream serves it on port 80 alone.

We add HTTPS on 443 if a certificate covers its hosts. One that already serves without stays so until it is edited, so
that neither a takeover nor an upgrade writes anything.
"""

from pkg.annotations import alb
from pkg.building.context import Context
from pkg.building.records import Records
from pkg.ingress.certificates import hosts_of
from pkg.ingress.deployed import is_established
from pkg.ingress.member import ImpliedTls
from pkg.k8s.ingress import Ingress
from pkg.k8s.status_annotation import is_status_current
from pkg.model.intent import Guard, GuardType
from pkg.model.owner import could_own
from pkg.model.problems import ConfigError
from pkg.model.traffic import TrafficModel

_SECURING = "tls"
_REMEDY = 'Add listen-ports: [{"HTTP": 80}, {"HTTPS": 443}], or [{"HTTP": 80}] if it is to serve without TLS'


def implied_tls(context: Context, ingress: Ingress, records: Records) -> ImpliedTls:
    """For an Ingress that names no certificate, and asks for none to be requested."""
    if not ingress.spec.tls or alb.LISTEN_PORTS.key() in ingress.metadata.annotations:
        return ImpliedTls()
    is_serving = is_established(ingress, records)
    if is_serving and _serves_https(ingress, records):
        return ImpliedTls(adds_port=True)
    has_begun = _SECURING in context.state.judged_of(ingress.ref).securing
    if is_serving and not has_begun and is_status_current(ingress):
        return ImpliedTls(guards=(Guard(GuardType.TLS, "spec.tls", "it is served on plain HTTP alone", _REMEDY),))
    securing = (_SECURING,) if is_serving else ()
    if why := _why_no_certificate(context, ingress, records):
        wrong = f"it can be served on plain HTTP alone, since {why}"
        return ImpliedTls(
            guards=(Guard(GuardType.TLS, "spec.tls", wrong, f"Provide one. Or: {_REMEDY}"),), securing=securing
        )
    return ImpliedTls(True, _same_sources(records) if is_serving else (), securing)


def _serves_https(ingress: Ingress, records: Records) -> bool:
    listener = records.live_listeners.get(443)
    if listener is None or listener.protocol != "HTTPS":
        return False
    if record := records.stored.get(ingress.ref):
        return 443 in record.listeners
    is_alone = records.live.id.name == ingress.key
    groups = (records.live_groups[arn] for arn in listener.forwarded_groups() & records.live_groups.keys())
    return is_alone or any(could_own(ingress.ref, group) for group in groups)


def _why_no_certificate(context: Context, ingress: Ingress, records: Records) -> str:
    if records.live.id.outside_balancer:
        listener = records.live_listeners.get(443)
        return "" if listener and listener.protocol == "HTTPS" else "the load balancer has no HTTPS listener on 443"
    if context.settings.import_tls_secrets and any(tls.secret_name for tls in ingress.spec.tls):
        return ""
    if not (hosts := hosts_of(ingress)):
        return "it names no host to find a certificate for"
    try:
        context.facts.certificates(hosts)
    except ConfigError as fault:
        return fault.wrong
    return ""


def _same_sources(records: Records) -> tuple[Guard, ...]:
    """A neighbour may have limited port 80. A port that nobody has asked for must not be open wider."""
    sources = TrafficModel(records.live).sources(80)
    if not sources or "0.0.0.0/0" in sources:
        return ()
    wrong = "it adds port 443, which would admit more sources than port 80 does"
    remedy = f"Add inbound-cidrs. Or: {_REMEDY}"
    sorted_sources, ports = tuple(sorted(sources)), frozenset([443])
    return (Guard(GuardType.SOURCES, "spec.tls", wrong, remedy, sources=sorted_sources, ports=ports, is_implied=True),)
