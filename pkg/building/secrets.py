"""Reading users' Secrets, and the credentials of an OIDC client."""

from pkg.building.context import Context
from pkg.k8s.api import ApiError
from pkg.k8s.core import SECRET, Secret
from pkg.k8s.names import InvalidName, ObjectName
from pkg.model.problems import ConfigError, Undetermined
from pkg.model.routing import ClientSecret

_CONTROL_CHARACTERS = "".join(map(chr, [*range(0x20), *range(0x7F, 0xA0)]))


def read_secret(context: Context, namespace: str, name: str, keys: str) -> Secret:
    """Fetches a Secret. `keys` names what it should hold, for a user who has yet to create it."""
    try:
        key = ObjectName(namespace, name)
        secret = context.view.fetch(SECRET, key)
    except InvalidName as error:
        raise ConfigError(str(error), f"Give the name of a Secret in the namespace {namespace}") from None
    except ApiError as error:
        if error.status != 403:
            raise Undetermined(f"the Secret {key} could not be read ({error})", "It is tried again") from None
        raise ConfigError(
            f"the controller may not read the Secret {key}",
            "Grant its ServiceAccount get, list and watch on that Secret",
        ) from None
    if secret is None:
        raise ConfigError(f"there is no Secret {key}", f"Create it, with the keys {keys}")
    label, _, value = context.settings.required_secrets_label.partition("=")
    if label and secret.metadata.labels.get(label) != value:
        raise ConfigError(
            f"the Secret {key} lacks the label that --required-secrets-label asks for", f"Add {label}={value}"
        )
    return secret


def oidc_client(context: Context, namespace: str, name: str) -> tuple[str, ClientSecret]:
    secret = read_secret(context, namespace, name, "clientID and clientSecret")
    client_id = secret.data.get("clientID", secret.data.get("clientId"))
    client_secret = secret.data.get("clientSecret")
    if not client_id or not client_secret:
        raise ConfigError(f"the {secret.ref} has no {'clientSecret' if client_id else 'clientID'}", "Add that key")
    revealed = client_secret.decode(errors="replace").rstrip(_CONTROL_CHARACTERS)
    return client_id.decode(errors="replace").rstrip(), ClientSecret(revealed, secret.metadata.uid)
