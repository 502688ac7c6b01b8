"""Which field manager is named for an edit."""

import pytest

from pkg.journal.edits import Edit, ManagedFields, author_among
from pkg.journal.record import Why
from pkg.k8s.ingress import Ingress
from pkg.k8s.meta import Meta, timestamp

NOW = 1_800_000_000
SPEC = {"f:spec": {}}
SOURCES = {"f:metadata": {"f:annotations": {"f:sources": {}}}}
APPLIED = {"f:metadata": {"f:annotations": {"f:kubectl.kubernetes.io/last-applied-configuration": {}}}}
FINALIZER = {"f:metadata": {"f:finalizers": {}}}


def wrote(manager, fields, ago=0, subresource="", operation="Update"):
    return ManagedFields(manager, timestamp(NOW - ago), subresource, fields, operation)


@pytest.mark.parametrize(
    ("edit", "managers", "author"),
    [
        ({"annotations": {"sources"}}, [wrote("argo", SPEC), wrote("kubectl", SOURCES)], ("kubectl", True)),
        ({"changes_body": True}, [wrote("argo", SPEC, 1), wrote("kubectl", SOURCES)], ("argo", True)),
        ({"changes_body": True}, [wrote("argo", SPEC), wrote("helm", SPEC)], ("argo or helm", True)),
        # Whoever only removes a field leaves no trace, unless by an apply.
        ({}, [wrote("flux", SPEC, 1, operation="Apply"), wrote("patch", SOURCES)], ("flux", True)),
        ({}, [wrote("kubectl", APPLIED)], ("kubectl", True)),
        ({}, [wrote("flux", SPEC, 60, operation="Apply")], ("flux", False)),
        ({}, [wrote("flux", SPEC, -60, operation="Apply")], ("flux", False)),
        ({"follows_another": True}, [wrote("flux", SPEC, 1, operation="Apply")], ("flux", False)),
        ({"why": Why.DELETION}, [wrote("flux", SPEC, operation="Apply")], ("flux", False)),
        ({}, [wrote("argo", SPEC)], ("argo", False)),
        ({"changes_body": True}, [wrote("argo", SPEC, 600)], ("argo", False)),
        ({"why": Why.DELETION}, [wrote("argo", SPEC, 9), wrote("velero", FINALIZER)], ("argo", False)),
        ({}, [wrote("lbc", SOURCES), wrote("dns", SPEC, 0, "status")], ("", False)),
    ],
)
def test_the_author(edit, managers, author):
    assert author_among(Edit(**{"obj": Ingress(Meta()), "why": Why.EDIT, "heard_at": NOW} | edit), managers) == author
