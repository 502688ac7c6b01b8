"""Sends the API server's admission requests to a controller on loopback."""

from controller.webhooks.table import WEBHOOKS
from tests.harness.admin_api import ApiError
from tests.harness.waiting import wait_for

KINDS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
_CANARY = "lab-canary"


def register(plane, port):
    """Returns once the API server calls the webhooks. They all fail closed, so that a broken one shows."""
    url = f"https://127.0.0.1:{port}"
    for kind in KINDS:
        hooks = [hook.entry(url, plane.ca_bundle) for hook in WEBHOOKS if hook.configuration_kind == kind]
        install(
            plane,
            {"kind": kind, "metadata": {"name": "lab"}, "webhooks": [h | {"failurePolicy": "Fail"} for h in hooks]},
        )


def install(plane, configuration):
    """Applies a configuration and waits until it is in force, which a webhook that can only fail reveals."""
    canary = {
        "name": "canary.lab.example",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": "https://127.0.0.1:1/"},
        "objectSelector": {"matchLabels": {_CANARY: configuration["kind"]}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}],
    }
    plane.api.apply(configuration | {"webhooks": [*configuration["webhooks"], canary]})
    wait_for(lambda: _in_force(plane, configuration["kind"]))


def unregister(plane):
    for kind in KINDS:
        if plane.api.request("DELETE", plane.api.path(kind))["items"]:
            wait_for(lambda kind=kind: not _in_force(plane, kind))


def _in_force(plane, kind):
    probe = {"metadata": {"name": _CANARY, "labels": {_CANARY: kind}}}
    try:
        plane.api.request("POST", "/api/v1/namespaces/default/configmaps?dryRun=All", probe)
    except ApiError as error:
        return "canary" in error.message
    return False
