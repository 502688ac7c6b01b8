"""A listener's certificates: one default, and a separate list for SNI."""

import re

from pkg.sandbox.faults import require
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json, Listener


def checked(account: Account, certificates: list[Json]) -> str:
    """The ARN of the one usable certificate that a request names."""
    require(len(certificates) == 1, "Exactly one certificate must be given")
    arn: str = certificates[0].get("CertificateArn", "")
    if not re.fullmatch(r"arn:[\w-]+:iam::\w+:server-certificate/.+", arn):
        require(arn in account.certificates, f"Certificate '{arn}' not found", "CertificateNotFound")
        issued = account.certificates[arn].status == "ISSUED"
        require(issued, f"Certificate '{arn}' has not been issued", "UnsupportedCertificate")
    return arn


def _default(listener: Listener) -> list[str]:
    return [certificate["CertificateArn"] for certificate in listener.description.get("Certificates", [])]


def assign(account: Account, listener: Listener, description: Json, extra: list[str]) -> None:
    """Changes a listener's description and SNI list, and with them what ACM reports as in use."""
    for arn in account.certificates.keys() & [*_default(listener), *listener.extra_certificates]:
        account.certificates[arn].users.pop(listener.arn, None)
    listener.description, listener.extra_certificates = description, extra
    for arn in account.certificates.keys() & [*_default(listener), *extra]:
        account.certificates[arn].users[listener.arn] = listener.load_balancer.arn


@operation("elbv2")
def describe_listener_certificates(account: Account, params: Json) -> Json:
    listener = account.listener(params["ListenerArn"])
    default = [{"CertificateArn": arn, "IsDefault": True} for arn in _default(listener)]
    extra = [{"CertificateArn": arn, "IsDefault": False} for arn in listener.extra_certificates]
    return {"Certificates": default + extra}


@operation("elbv2")
def add_listener_certificates(account: Account, params: Json) -> Json:
    listener = account.listener(params["ListenerArn"])
    require(_default(listener), "Only an HTTPS or TLS listener can have certificates")
    arn = checked(account, params["Certificates"])
    if arn not in listener.extra_certificates:
        count = sum(len(sibling.extra_certificates) for sibling in listener.load_balancer.listeners.values()) + 1
        account.check_quota(count, 25, "TooManyCertificates", "extra certificates per load balancer")
        assign(account, listener, listener.description, [*listener.extra_certificates, arn])
    return {"Certificates": [{"CertificateArn": arn, "IsDefault": False}]}


@operation("elbv2")
def remove_listener_certificates(account: Account, params: Json) -> Json:
    listener = account.listener(params["ListenerArn"])
    arns = {certificate.get("CertificateArn") for certificate in params["Certificates"]}
    only_default = arns.intersection(_default(listener)).difference(listener.extra_certificates)
    require(not only_default, "The default certificate cannot be removed", "OperationNotPermitted")
    assign(account, listener, listener.description, [arn for arn in listener.extra_certificates if arn not in arns])
    return {}
