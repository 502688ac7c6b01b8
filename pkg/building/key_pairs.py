"""Checking a certificate, its chain and its key before ACM sees them. No message quotes any of their text."""

import itertools

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from msgspec.structs import replace

from pkg.k8s.meta import timestamp
from pkg.model.certificate import Certificate, KeyMaterial, pem_digest
from pkg.model.problems import ConfigError

_PEM = serialization.Encoding.PEM
_CURVES = {"secp256r1": "EC_prime256v1", "secp384r1": "EC_secp384r1", "secp521r1": "EC_secp521r1"}
_RSA_SIZES = 1024, 2048, 3072, 4096
_LONGEST_CHAIN = 10
_CLOCK_SKEW = 300
_MALFORMED = ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion, x509.DuplicateExtension


def read_key_pair(wanted: Certificate, chain_text: bytes, key_text: bytes, now: float) -> Certificate:
    try:
        chain = x509.load_pem_x509_certificates(chain_text)
        names = _names(chain[0])
        common_names = _common_names(chain[0])
        public_key = chain[0].public_key()
    except (*_MALFORMED, x509.UnsupportedGeneralNameType):
        raise ConfigError("tls.crt holds no PEM certificate", "Put the certificate there, then its chain") from None
    try:
        # ACM validates the key, which takes too long for every pass.
        key = serialization.load_pem_private_key(key_text, None, unsafe_skip_rsa_key_validation=True)
    except _MALFORMED:
        raise ConfigError("tls.key holds no PEM private key", "Put the key there, with no passphrase") from None
    algorithm = _algorithm(key)
    if key.public_key() != public_key:
        raise ConfigError("tls.key is not the key of the first certificate", "Put the matching pair there")
    _check_chain(chain, now)
    material = KeyMaterial(
        chain[0].public_bytes(_PEM),
        b"".join(issuer.public_bytes(_PEM) for issuer in chain[1:]),
        key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        common_names,
    )
    return replace(
        wanted,
        names=names,
        digest=pem_digest((material.certificate + material.chain).decode()),
        key_algorithm=algorithm,
        material=material,
        expires_at=chain[0].not_valid_after_utc.timestamp(),
    )


def _names(certificate: x509.Certificate) -> tuple[str, ...]:
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            return tuple(extension.value.get_values_for_type(x509.DNSName))
    return _common_names(certificate)


def _common_names(certificate: x509.Certificate) -> tuple[str, ...]:
    return tuple(str(name.value) for name in certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME))


def _algorithm(key: PrivateKeyTypes) -> str:
    if isinstance(key, rsa.RSAPrivateKey) and key.key_size in _RSA_SIZES:
        return f"RSA_{key.key_size}"
    if isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name in _CURVES:
        return _CURVES[key.curve.name]
    raise ConfigError("ACM does not take this type of key", "Use RSA of up to 4096 bits, or P-256, P-384 or P-521")


def _check_chain(chain: list[x509.Certificate], now: float) -> None:
    if len(chain) > _LONGEST_CHAIN:
        raise ConfigError(f"tls.crt holds more than {_LONGEST_CHAIN} certificates", "Keep only the chain")
    for place, certificate in enumerate(chain, 1):
        start, end = certificate.not_valid_before_utc.timestamp(), certificate.not_valid_after_utc.timestamp()
        if end <= now:
            raise ConfigError(f"certificate {place} of tls.crt expired at {timestamp(end)}", "Renew it")
        if start > now + _CLOCK_SKEW:
            raise ConfigError(f"certificate {place} of tls.crt is valid only from {timestamp(start)}", "Wait for that")
    for place, (certificate, issuer) in enumerate(itertools.pairwise(chain), 1):
        try:
            certificate.verify_directly_issued_by(issuer)
        except (*_MALFORMED, InvalidSignature):
            wrong = f"certificate {place} of tls.crt was not issued by the next"
            raise ConfigError(wrong, "Put the chain in order, from the server's certificate up") from None
