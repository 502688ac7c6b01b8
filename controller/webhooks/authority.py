"""Issuing the webhooks' CA and serving certificate."""

import contextlib
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

_CA_LIFE = timedelta(days=36500)
_SERVING_LIFE = timedelta(days=365)
_MARGIN = timedelta(days=120)
_PEM = serialization.Encoding.PEM


class _Pair(NamedTuple):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey


def renewed(data: dict[str, bytes], host: str, seconds: float) -> dict[str, bytes]:
    """Returns the Secret's data, with a new CA or serving certificate if one is missing, unusable or near its end."""
    now, data = datetime.fromtimestamp(seconds, UTC), dict(data)
    ca = _load(data, "ca", now)
    if ca is None:
        ca = _issue("lbc-webhooks-ca", None, now)
        # Replicas that still serve a certificate of the earlier CA must stay trusted.
        earlier = data.get("ca.crt", b"") if _load(data, "tls", now) else b""
        data |= {"ca.crt": ca.certificate.public_bytes(_PEM) + earlier, "ca.key": _key_text(ca.key)}
    serving = _load(data, "tls", now)
    if serving is None or not _fits(serving.certificate, ca.certificate, host):
        certificate, key = _issue(host, ca, now)
        data |= {"tls.crt": certificate.public_bytes(_PEM), "tls.key": _key_text(key)}
    return data


def _load(data: dict[str, bytes], name: str, now: datetime) -> _Pair | None:
    with contextlib.suppress(KeyError, ValueError, TypeError):
        certificate = x509.load_pem_x509_certificates(data[f"{name}.crt"])[0]
        key = serialization.load_pem_private_key(data[f"{name}.key"], None)
        usable = certificate.public_key() == key.public_key() and certificate.not_valid_after_utc - now > _MARGIN
        if usable and isinstance(key, ec.EllipticCurvePrivateKey):
            return _Pair(certificate, key)
    return None


def _fits(certificate: x509.Certificate, ca: x509.Certificate, host: str) -> bool:
    try:
        certificate.verify_directly_issued_by(ca)
        return x509.DNSName(host) in certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, InvalidSignature, x509.ExtensionNotFound):
        return False


def _issue(name: str, ca: _Pair | None, now: datetime) -> _Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    signer = ca.key if ca else key
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name[:64])])
    builder = (
        x509.CertificateBuilder(
            ca.certificate.subject if ca else subject, subject, key.public_key(), x509.random_serial_number()
        )
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + (_SERVING_LIFE if ca else _CA_LIFE))
        .add_extension(x509.BasicConstraints(ca=ca is None, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    if ca:
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        builder = builder.add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    return _Pair(builder.sign(signer, hashes.SHA256()), key)


def _key_text(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
