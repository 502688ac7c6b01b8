"""Throwaway keys and certificates: for servers on loopback, and in the place of TLS Secrets."""

import base64
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def write_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    path.touch(0o600)
    path.write_bytes(_key_text(key))
    return key


def write_certificate(folder: Path, names: Sequence[str] = ("localhost",)) -> None:
    """Writes `tls.key` and `tls.crt`. The certificate is self-signed, so it is also its own CA bundle."""
    folder.mkdir(parents=True, exist_ok=True)
    key = write_key(folder / "tls.key")
    hosts = [x509.IPAddress(IPv4Address("127.0.0.1")), *map(x509.DNSName, names)]
    (folder / "tls.crt").write_bytes(_self_signed(key, hosts, datetime.now(UTC), 365))


def tls_data(*hosts: str, now: float, days: float = 90, curve: ec.EllipticCurve | None = None) -> dict[str, str]:
    """The `data` of a TLS Secret."""
    key = ec.generate_private_key(curve or ec.SECP256R1())
    texts = {
        "tls.crt": _self_signed(key, [x509.DNSName(host) for host in hosts], datetime.fromtimestamp(now, UTC), days),
        "tls.key": _key_text(key),
    }
    return {name: base64.b64encode(text).decode() for name, text in texts.items()}


def _key_text(key: ec.EllipticCurvePrivateKey) -> bytes:
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())


def _self_signed(
    key: ec.EllipticCurvePrivateKey, hosts: Sequence[x509.GeneralName], now: datetime, days: float
) -> bytes:
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "lbc sandbox")])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(serialization.Encoding.PEM)
