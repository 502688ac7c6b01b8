"""A certificate that somebody else mounts and renews."""

import hashlib
import ssl
from pathlib import Path

from controller.webhooks.options import WebhookOptions


class CertificateFiles:
    def __init__(self, options: WebhookOptions) -> None:
        self._certificate = Path(options.cert_dir, options.cert_file)
        self._key = Path(options.cert_dir, options.key_file)

    def version(self) -> bytes:
        # By content: the kubelet swaps a link to the folder, which leaves no reliable timestamp.
        return hashlib.sha256(self._certificate.read_bytes() + self._key.read_bytes()).digest()

    def load_into(self, context: ssl.SSLContext) -> None:
        context.load_cert_chain(self._certificate, self._key, password="")  # never prompt
