import json

import pytest

from pkg.tools.manifests.applying import merged_as_applied

STORED = {"a": "applied", "b": "set by hand"}


@pytest.mark.parametrize(
    ("record", "left"),
    [
        (
            {
                "annotations": {
                    "kubectl.kubernetes.io/last-applied-configuration": json.dumps({"spec": {"labels": {"a": ""}}})
                }
            },
            {"b"},
        ),
        ({"managedFields": [{"operation": "Apply", "fieldsV1": {"f:spec": {"f:labels": {"f:a": {}}}}}]}, {"b"}),
        ({"managedFields": [{"manager": "helm", "fieldsV1": {"f:spec": {"f:labels": {".": {}, "f:a": {}}}}}]}, {"b"}),
        ({"managedFields": [{"operation": "Update", "fieldsV1": {"f:spec": {"f:labels": {"f:a": {}}}}}]}, {"a", "b"}),
    ],
)
@pytest.mark.parametrize("given", [{}, {"labels": {"c": "new"}}])
def test_only_what_was_applied_before_goes(record, left, given):
    merged = merged_as_applied({"metadata": record, "spec": {"labels": STORED}}, {"spec": given})
    assert merged["spec"]["labels"].keys() == left | given.get("labels", {}).keys()
