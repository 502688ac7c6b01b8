import json
import ssl

import pytest

from pkg.k8s.client import Client, ConfigurationError
from tests.harness.kubeconfigs import expired_oidc_user, write_kubeconfig


@pytest.mark.parametrize(
    "user",
    [
        expired_oidc_user("http://127.0.0.1:1"),
        {"auth-provider": {"name": "oidc", "config": {"id-token": "a.bm90IGpzb24.b"}}},
        {"client-certificate-data": "not base64", "client-key-data": "a"},
        {"client-certificate": "/no/such/file"},
    ],
    ids=["the issuer is down", "the token is damaged", "the certificate is damaged", "the certificate is missing"],
)
def test_credentials_that_cannot_be_loaded_are_a_plain_error(tmp_path, user):
    with pytest.raises(ConfigurationError, match="no usable Kubernetes credentials"):
        Client(write_kubeconfig(tmp_path, user))


@pytest.mark.parametrize("with_certificate", [False, True], ids=["a token", "a client certificate"])
def test_no_two_connections_share_a_tls_context(plane, tmp_path, monkeypatch, with_certificate):
    """Threads that connect at once would each change a shared one, which corrupts OpenSSL's memory."""
    config = json.loads(plane.kubeconfig.read_text())
    if with_certificate:
        files = {"client-certificate": plane.cert_dir / "tls.crt", "client-key": plane.cert_dir / "tls.key"}
        config["users"][0]["user"] |= {key: str(path) for key, path in files.items()}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    contexts, wrap = [], ssl.SSLContext.wrap_socket

    def recording(context, *arguments, **keywords):
        contexts.append(context)
        return wrap(context, *arguments, **keywords)

    monkeypatch.setattr(ssl.SSLContext, "wrap_socket", recording)
    client = Client(str(tmp_path / "kubeconfig"))
    query = {"watch": 1, "resourceVersion": 0}
    watches = [client.watch("/api/v1/namespaces", query, 20) for _ in range(3)]  # each holds its connection
    for watch in watches:
        assert b"ADDED" in next(iter(watch))

    assert len(set(contexts)) == 3
    for context in contexts:
        assert context.verify_mode == ssl.CERT_REQUIRED and context.check_hostname
        assert not context.verify_flags & ssl.VERIFY_X509_STRICT
