"""What ACM asks of a certificate that is imported over another."""

from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from pkg.sandbox.faults import AwsFault

SERVER, CLIENT = x509.ExtendedKeyUsageOID.SERVER_AUTH, x509.ExtendedKeyUsageOID.CLIENT_AUTH


def issued(names=("a.test", "b.test"), curve=ec.SECP256R1, purposes=(SERVER, CLIENT), agrees_keys=True):
    key, subject = ec.generate_private_key(curve()), x509.Name.from_rfc4514_string("CN=test")
    dates = datetime(2025, 1, 1, tzinfo=UTC), datetime(2035, 1, 1, tzinfo=UTC)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, *dates)
        .add_extension(x509.SubjectAlternativeName(map(x509.DNSName, names)), False)
        .add_extension(x509.ExtendedKeyUsage(purposes), False)
        .add_extension(x509.KeyUsage(True, False, False, False, agrees_keys, False, False, False, False), False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return {"Certificate": certificate.public_bytes(Encoding.PEM), "PrivateKey": private}


def body(sandbox, arn):
    return sandbox.call("acm", "GetCertificate", CertificateArn=arn)["Certificate"].encode()


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        (issued(curve=ec.SECP384R1), "type of the key"),
        (issued(purposes=[SERVER]), "key usage"),
        (issued(agrees_keys=False), "key usage"),
        (issued(names=["c.test"]), "names must stay"),
        (issued() | {"Tags": [{"Key": "a", "Value": "b"}]}, "no tags"),
        (issued() | {"PrivateKey": issued()["PrivateKey"]}, "not the certificate's"),
    ],
)
def test_a_refused_reimport_leaves_the_old_certificate(sandbox, params, reason):
    arn = sandbox.call("acm", "ImportCertificate", **(old := issued()))["CertificateArn"]
    with pytest.raises(AwsFault, match=f"ValidationException.*{reason}"):
        sandbox.call("acm", "ImportCertificate", CertificateArn=arn, **params)
    assert body(sandbox, arn) == old["Certificate"]


def test_a_reimport_may_gain_usages_and_change_all_names_but_one(sandbox):
    arn = sandbox.call("acm", "ImportCertificate", **issued(purposes=[SERVER], agrees_keys=False))["CertificateArn"]
    sandbox.call("acm", "ImportCertificate", CertificateArn=arn, **(new := issued(names=["b.test", "c.test"])))
    assert body(sandbox, arn) == new["Certificate"]


def test_only_an_import_can_be_imported_over(sandbox):
    with pytest.raises(AwsFault, match="Only an import"):
        sandbox.call("acm", "ImportCertificate", CertificateArn=sandbox.add_certificate("a.test"), **issued())
