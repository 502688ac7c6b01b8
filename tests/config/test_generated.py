"""The committed files are what config/generate.py would write."""

from .files import generate


def stale(files):
    return [path.name for path, text in files.items() if not path.exists() or path.read_text() != text]


def test_the_values_schema_is_fresh():
    assert not stale(generate.values_schema()), "run make generate"


def test_the_schemas_for_plans_are_fresh():
    assert not stale(generate.spec_schemas()), "run make generate"


def test_the_iam_policies_are_fresh():
    assert not stale(generate.iam_policies()), "run make generate"


def test_the_kustomize_base_is_fresh(helm):
    assert not stale(generate.kustomize_base(helm)), "run make generate"


def test_the_chart_has_fresh_crds_and_no_symbolic_link():
    assert not stale(generate.chart_crds()), "run make generate"
    assert not [path for path in generate.CHART.rglob("*") if path.is_symlink()]
