"""Certificates that the contract tests have ACM hold for a moment. None can be issued, or is trusted by anybody."""

import contextlib
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

SERVER, CLIENT = x509.ExtendedKeyUsageOID.SERVER_AUTH, x509.ExtendedKeyUsageOID.CLIENT_AUTH


def domain(target):
    return f"{target.name}.example.com"


@contextlib.contextmanager
def requested(target, acm, name=None):
    arn = acm.request_certificate(DomainName=name or domain(target), ValidationMethod="DNS", Tags=target.tags)
    with contextlib.ExitStack() as stack:
        target.delete_later(stack, acm.delete_certificate, CertificateArn=arn["CertificateArn"])
        yield arn["CertificateArn"]


@contextlib.contextmanager
def imported(target, pair):
    acm = target.aws("acm")
    arn = acm.import_certificate(Tags=target.tags, **pair)["CertificateArn"]
    with contextlib.ExitStack() as stack:
        target.delete_later(stack, acm.delete_certificate, CertificateArn=arn)
        yield arn


def key_pair(name, usages=(SERVER,), curve=ec.SECP256R1):
    """A self-signed certificate and its key, as ImportCertificate takes them."""
    key, now, pem = ec.generate_private_key(curve()), datetime.now(UTC), serialization.Encoding.PEM
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    validity = now - timedelta(hours=1), now + timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number(), *validity)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage(usages), critical=False)
        .sign(key, hashes.SHA256())
    )
    key_text = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return {"Certificate": certificate.public_bytes(pem), "PrivateKey": key_text}
