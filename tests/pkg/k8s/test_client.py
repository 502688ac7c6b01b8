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
