"""A TLS Secret as a certificate to import. One that is bad or missing leaves its last good import in place."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from pkg.building.context import Context
from pkg.building.secrets import read_secret
from pkg.k8s.names import shortened
from pkg.model.certificate import Certificate, counterpart, imported_id
from pkg.model.owner import Owner
from pkg.model.problems import ConfigError, Obstacle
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
    try:
        wanted = _read(context, namespace, name, wanted)
    except Obstacle as fault:
        last_good = max(
            context.facts.imports_of(key, None),
            key=lambda imported: (sum(serves_host(imported, host) for host in hosts), imported.expires_at),
            default=None,
        )
        if last_good is None:
            if not isinstance(fault, ConfigError):
                raise
            return None, fault
        kept = as_imported(context, last_good, owner)
        return kept, ConfigError(f"{fault.wrong}, so the last good certificate stays", fault.remedy)
    live = counterpart(wanted, context.facts.imports_of(key, wanted.sought_names))
    return replace(wanted, arn=live.arn) if live else wanted, None


def as_imported(context: Context, imported: Certificate, owner: Owner) -> Certificate:
    """Returns what to ask for so that an import stays as it is."""
    return Certificate(
        imported.id,
        imported.names,
        secret=imported.secret,
        digest=imported.digest,
        key_algorithm=imported.key_algorithm,
        tags=context.settings.default_tags,
        owner=owner,
        arn=imported.arn,
    )


def serves_host(certificate: Certificate, host: str) -> bool:
    """Whether the certificate is valid for the host, or for a part of it if that is a wildcard."""
    return any(name == "*" or covers_host(name, host) or covers_host(host, name) for name in certificate.names)


def one_for_each_id(certificates: Iterable[Certificate]) -> tuple[Certificate, ...]:
    """Drops repeats. A Secret's present content wins over a kept import, which its listeners name by ARN."""
    by_id: dict[str, Certificate] = {}
    for certificate in certificates:
        if certificate.material or certificate.id not in by_id or not by_id[certificate.id].material:
            by_id[certificate.id] = certificate
    return tuple(by_id.values())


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
        if not serves_host(certificate, host):
            raise ConfigError(f"the certificate in the {secret.ref} does not cover {host}", "Issue one that does")
    return certificate
