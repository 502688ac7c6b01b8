"""ACM. A certificate is only a record of its domains: there is no key to generate.

moto's own issues a certificate by the clock, whatever DNS holds, and makes an RSA key for each.
"""

import hashlib
from collections.abc import Sequence

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from pkg.sandbox.faults import AwsFault, require
from pkg.sandbox.services import route53, tag_store
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import EPOCH, Account, Certificate, Json

_MAX_SUMMARY_NAMES = 100
_PENDING = "PENDING_VALIDATION"
_INVALID = "ValidationException"
_KEY_USAGES = "digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement"


def add_certificate(account: Account, domains: Sequence[str], arn: str | None, status: str, key_algorithm: str) -> str:
    names = list(domains) or ["stand-in.invalid"]
    arn = arn or account.arn("acm", f"certificate/{account.new_uuid('certificate', names[0])}")
    if arn not in account.certificates:
        account.certificates[arn] = Certificate(arn, names, status, key_algorithm)
        account.tags.add("certificate", arn, {})
    return arn


def _known(account: Account, params: Json) -> Certificate:
    arn = params["CertificateArn"]
    require(arn in account.certificates, f"'{arn}' does not exist", "ResourceNotFoundException")
    return account.certificates[arn]


def validation_record(account: Account, domain: str) -> Json:
    """It depends only on the account and the name, and a wildcard shares its parent's."""
    domain = domain.removeprefix("*.")
    digest = hashlib.sha256(f"{account.id} {domain}".encode()).hexdigest()
    return {"Name": f"_{digest[:32]}.{domain}.", "Type": "CNAME", "Value": f"_{digest[32:]}.acm-validations.aws."}


def _unproven(account: Account, certificate: Certificate) -> set[str]:
    return _unresolved(account, certificate) if certificate.status == _PENDING and not certificate.authority else set()


def _unresolved(account: Account, certificate: Certificate) -> set[str]:
    resolved = route53.cnames(account)
    records = {domain: validation_record(account, domain) for domain in certificate.domains}
    return {domain for domain, record in records.items() if resolved.get(record["Name"]) != record["Value"]}


def _validated(account: Account, certificate: Certificate) -> Certificate:
    """Whoever looks at a certificate first brings its status up to date."""
    if certificate.status == _PENDING and certificate.requested_at is not None:
        if certificate.authority in account.knobs.failing_authorities:
            certificate.status, certificate.failure = "FAILED", "PCA_ACCESS_DENIED"
        elif account.now >= certificate.requested_at + account.knobs.seconds_to_issue and not _unproven(
            account, certificate
        ):
            certificate.status = "ISSUED"
    return certificate


def _basics(certificate: Certificate) -> Json:
    return {
        "CertificateArn": certificate.arn,
        "DomainName": certificate.domains[0],
        "Status": certificate.status,
        "Type": certificate.type,
        # Replies spell it with a hyphen, and requests with an underscore.
        "KeyAlgorithm": certificate.key_algorithm.replace("_", "-"),
        "CreatedAt": EPOCH,
    } | ({"NotBefore": EPOCH, "NotAfter": certificate.expires_at} if certificate.status == "ISSUED" else {})


@operation("acm")
def list_certificates(account: Account, params: Json) -> Json:
    algorithms = params.get("Includes", {}).get("keyTypes") or ["RSA_2048"]
    statuses = params.get("CertificateStatuses")
    summaries = [
        _basics(certificate)
        | {
            "SubjectAlternativeNameSummaries": certificate.domains[:_MAX_SUMMARY_NAMES],
            "HasAdditionalSubjectAlternativeNames": len(certificate.domains) > _MAX_SUMMARY_NAMES,
            "InUse": bool(certificate.users),
        }
        for certificate in account.certificates.values()
        if certificate.key_algorithm in algorithms
        and _validated(account, certificate).status in (statuses or [certificate.status])
    ]
    return {"CertificateSummaryList": summaries}


@operation("acm")
def describe_certificate(account: Account, params: Json) -> Json:
    certificate = _validated(account, _known(account, params))
    details: Json = {"SubjectAlternativeNames": certificate.domains, "InUseBy": sorted(set(certificate.users.values()))}
    details |= {"CertificateAuthorityArn": certificate.authority} if certificate.authority else {}
    details |= {"FailureReason": certificate.failure} if certificate.failure else {}
    if certificate.requested_at is not None and not certificate.authority:
        details["DomainValidationOptions"] = _options(account, certificate, _unproven(account, certificate))
        if certificate.is_due_for_renewal:
            unresolved = _unresolved(account, certificate)
            details["RenewalSummary"] = {
                "RenewalStatus": _PENDING if unresolved else "SUCCESS",
                "DomainValidationOptions": _options(account, certificate, unresolved),
                "UpdatedAt": EPOCH,
            }
    return {"Certificate": _basics(certificate) | details}


def _options(account: Account, certificate: Certificate, unproven: set[str]) -> list[Json]:
    return [
        {"DomainName": domain, "ValidationMethod": "DNS", "ResourceRecord": validation_record(account, domain)}
        | {"ValidationStatus": _PENDING if domain in unproven else "SUCCESS"}
        for domain in certificate.domains
    ]


@operation("acm")
def request_certificate(account: Account, params: Json) -> Json:
    token = params.get("IdempotencyToken", "")
    if account.tokens.get(token) in account.certificates:
        return {"CertificateArn": account.tokens[token]}
    names = list(dict.fromkeys([params["DomainName"], *params.get("SubjectAlternativeNames", ())]))
    authority = params.get("CertificateAuthorityArn")
    require(all("." in name.removeprefix("*.") for name in names), "A name has only one label", _INVALID)
    require(len(names[0]) <= 64, "The first name is too long", "InvalidDomainValidationOptionsException")
    require(authority or params.get("ValidationMethod") == "DNS", "The sandbox sends no email", _INVALID)
    account.check_quota(len(names), 10, "LimitExceededException", "names for a certificate")
    tags = tag_store.checked(params.get("Tags", ()), "acm")
    certificate = account.certificates[add_certificate(account, names, None, _PENDING, "RSA_2048")]
    certificate.requested_at, certificate.authority = account.now, authority
    certificate.type = "PRIVATE" if authority else "AMAZON_ISSUED"
    account.tags.update(certificate.arn, tags)
    account.tokens |= {token: certificate.arn} if token else {}
    return {"CertificateArn": certificate.arn}


def _usages(certificate: x509.Certificate) -> set[object]:
    usages: set[object] = set()
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.ExtendedKeyUsage):
            usages.update(extension.value)
        elif isinstance(extension.value, x509.KeyUsage):
            usages.update(usage for usage in _KEY_USAGES if getattr(extension.value, usage))
    return usages


@operation("acm")
def import_certificate(account: Account, params: Json) -> Json:
    try:
        (leaf,) = x509.load_pem_x509_certificates(params["Certificate"])
        key = serialization.load_pem_private_key(params["PrivateKey"], None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError):
        raise AwsFault(_INVALID, "One certificate and its key must be given") from None
    require(key.public_key() == leaf.public_key(), "The key is not the certificate's", _INVALID)
    if isinstance(key, ec.EllipticCurvePrivateKey):
        algorithm = f"EC_{key.curve.name.replace('secp256r1', 'prime256v1')}"
    elif isinstance(key, rsa.RSAPrivateKey):
        algorithm = f"RSA_{key.key_size}"
    else:
        raise AwsFault(_INVALID, "The type of the key is not supported")
    lists = (
        extension.value for extension in leaf.extensions if isinstance(extension.value, x509.SubjectAlternativeName)
    )
    names = [name for listed in lists for name in listed.get_values_for_type(x509.DNSName)]
    tags = tag_store.checked(params.get("Tags", ()), "acm")
    if "CertificateArn" in params:
        certificate = _known(account, params)
        require(
            certificate.type == "IMPORTED" and not tags, "Only an import can be renewed, and with no tags", _INVALID
        )
        require(certificate.key_algorithm == algorithm, "The type of the key cannot change", _INVALID)
        old = x509.load_pem_x509_certificate(certificate.body["Certificate"].encode())
        require(_usages(old) <= _usages(leaf), "The new certificate lacks a key usage of the old one", _INVALID)
        require(not names or set(names) & set(certificate.domains), "One of the names must stay", _INVALID)
    else:
        certificate = account.certificates[add_certificate(account, names, None, "ISSUED", algorithm)]
        account.tags.update(certificate.arn, tags)
    certificate.type, certificate.expires_at = "IMPORTED", leaf.not_valid_after_utc
    certificate.domains = names or certificate.domains
    certificate.body = {part: params[part].decode() for part in ("Certificate", "CertificateChain") if part in params}
    return {"CertificateArn": certificate.arn}


@operation("acm")
def get_certificate(account: Account, params: Json) -> Json:
    body = _known(account, params).body
    require(body, "In the sandbox only an import has a body", "RequestInProgressException")
    return body


@operation("acm")
def delete_certificate(account: Account, params: Json) -> Json:
    certificate = _known(account, params)
    require(not certificate.users, f"'{certificate.arn}' is in use", "ResourceInUseException")
    del account.certificates[certificate.arn]
    account.tags.forget(certificate.arn)
    return {}


@operation("acm")
def list_tags_for_certificate(account: Account, params: Json) -> Json:
    return {"Tags": account.tags.listed(_known(account, params).arn)}


@operation("acm")
def add_tags_to_certificate(account: Account, params: Json) -> Json:
    arn = _known(account, params).arn
    account.tags.update(arn, tag_store.checked(params["Tags"], "acm", account.tags.of(arn)))
    return {}
