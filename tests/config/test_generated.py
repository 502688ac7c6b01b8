"""The committed files are what config/generate.py would write."""

from .files import generate


def stale(files):
    return [path.name for path, text in files.items() if not path.exists() or path.read_text() != text]


def test_the_values_schema_is_fresh():
    assert not stale(generate.values_schema()), "run config/generate.py"


def test_the_iam_policies_are_fresh():
    assert not stale(generate.iam_policies()), "run config/generate.py"


def test_the_kustomize_base_is_fresh(helm):
    assert not stale(generate.kustomize_base(helm)), "run config/generate.py"
