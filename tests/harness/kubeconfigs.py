"""Kubeconfigs for tests of credentials. No server answers at their address."""

import base64
import json


def write_kubeconfig(folder, user):
    config = {
        "current-context": "one",
        "contexts": [{"name": "one", "context": {"cluster": "one", "user": "one"}}],
        "clusters": [{"name": "one", "cluster": {"server": "https://127.0.0.1:1"}}],
        "users": [{"name": "one", "user": user}],
    }
    (path := folder / "kubeconfig").write_text(json.dumps(config))
    return str(path)


def expired_oidc_user(issuer):
    claims = base64.urlsafe_b64encode(b'{"exp": 1}').decode().rstrip("=")
    settings = {"id-token": f"a.{claims}.b", "idp-issuer-url": issuer, "refresh-token": "r"}
    provider = {"name": "oidc", "config": settings | {"client-id": "lbc", "client-secret": "s"}}
    return {"auth-provider": provider}
