"""A listener's side of a TLS handshake."""

import ssl
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pkg.sandbox import pki
from pkg.sandbox.services.state import Account, Listener

_ALPN_POLICIES = {
    "HTTP1Only": ("http/1.1",),
    "HTTP2Only": ("h2",),
    "HTTP2Optional": ("http/1.1", "h2"),
    "HTTP2Preferred": ("h2", "http/1.1"),
}


def context_of(account: Account, listener: Listener) -> ssl.SSLContext | None:
    """None if the listener has no TLS. The client's name for the server chooses the certificate."""
    if "Certificates" not in listener.description:
        return None
    arns = [listener.description["Certificates"][0]["CertificateArn"], *listener.extra_certificates]
    names = [tuple(account.certificates[arn].domains) for arn in arns if arn in account.certificates]
    protocols = _protocols(listener)

    def choose(tls: Any, host: str | None, _: object) -> None:
        tls.context = _context_for(_best(names, host or ""), protocols)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = choose
    return context


def _protocols(listener: Listener) -> tuple[str, ...]:
    balancer = listener.load_balancer
    if balancer.is_application:
        has_http2 = balancer.attributes.get("routing.http2.enabled") != "false"
        return _ALPN_POLICIES["HTTP2Preferred" if has_http2 else "HTTP1Only"]
    return _ALPN_POLICIES.get((listener.description.get("AlpnPolicy") or ["None"])[0], ())


def _best(certificates: Sequence[tuple[str, ...]], host: str) -> tuple[str, ...]:
    for wanted in (host.lower(), "*." + host.lower().partition(".")[2]):
        for names in certificates:
            if wanted in names:
                return names
    return certificates[0] if certificates else ("stand-in.invalid",)


@cache
def _context_for(names: tuple[str, ...], protocols: tuple[str, ...]) -> ssl.SSLContext:
    """The sandbox keeps no keys, so this is a self-signed certificate with the stored one's names."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(protocols)
    with tempfile.TemporaryDirectory() as folder:
        pki.write_certificate(Path(folder), names)
        context.load_cert_chain(Path(folder, "tls.crt"), Path(folder, "tls.key"))
    return context
