"""Where the webhooks listen, and where their certificate comes from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WebhookOptions:
    address: tuple[str, int]
    cert_dir: str
    cert_file: str
    key_file: str
    client_ca_file: str
    # These three are set if the controller makes its own certificate. Each is the name of a Kubernetes object.
    secret: str
    service: str
    configuration: str
