"""A TLS Secret as a certificate to import. One that is bad or missing leaves its last good import in place."""

from collections.abc import Sequence

from msgspec.structs import replace

from pkg.building.context import Context
from pkg.building.secrets import read_secret
from pkg.k8s.names import shortened
from pkg.model.certificate import Certificate, counterpart, imported_id
from pkg.model.owner import Owner
from pkg.model.problems import ConfigError
from pkg.model.routing import covers_host
from pkg.model.stack import reference

_LONGEST_TAG_VALUE = 256


def secret_certificate(
    context: Context, namespace: str, name: str, hosts: Sequence[str], owner: Owner
) -> tuple[Certificate | None, ConfigError | None]:
    """Returns the certificate to serve, with its ARN if it is imported already, and what is wrong with the Secret."""
    key = shortened(f"{namespace}/{name}", _LONGEST_TAG_VALUE)
    wanted = Certificate(imported_id(key), tuple(hosts), secret=key, tags=context.settings.default_tags, owner=owner)
    if not context.reads_secrets:
        return wanted, None
    imports = [imported for imported in context.facts.imported_certificates() if imported.secret == key]
    try:
        wanted = _read(context, namespace, name, wanted)
    except ConfigError as fault:
        last_good = max(imports, key=lambda imported: imported.expires_at, default=None)
        if last_good is None:
            return None, fault
        kept = replace(wanted, names=last_good.names, key_algorithm=last_good.key_algorithm, arn=last_good.arn)
        return kept, ConfigError(f"{fault.wrong}, so the last good certificate stays", fault.remedy)
    live = counterpart(wanted, imports)
    return replace(wanted, arn=live.arn) if live else wanted, None


def listed_as(certificate: Certificate) -> str:
    """Returns how a listener names the certificate: by its ARN, or by reference until it has one."""
    return certificate.arn or reference(certificate.id)


def _read(context: Context, namespace: str, name: str, wanted: Certificate) -> Certificate:
    from pkg.building.key_pairs import read_key_pair  # cryptography takes long to load

    secret = read_secret(context, namespace, name, "tls.crt and tls.key")
    try:
        certificate = read_key_pair(
            wanted, secret.data.get("tls.crt", b""), secret.data.get("tls.key", b""), context.now
        )
    except ConfigError as fault:
        raise ConfigError(f"in the {secret.ref}, {fault.wrong}", fault.remedy) from None
    for host in wanted.names:
        if not any(name == "*" or covers_host(name, host) or covers_host(host, name) for name in certificate.names):
            raise ConfigError(f"the certificate in the {secret.ref} does not cover {host}", "Issue one that does")
    return certificate
