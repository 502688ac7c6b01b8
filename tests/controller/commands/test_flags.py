import click
import pytest

from tests.harness.lab import parse


def test_upstreams_syntax():
    options = parse(
        "--cluster-name",
        "demo",
        "--enable-shield=false",
        "--enable-waf",
        "--default-tags=a=1,b=2",
        "--sync-period=1m30s",
    )
    settings = options.settings
    assert (settings.enable_shield, settings.enable_waf, settings.default_tags) == (False, True, {"a": "1", "b": "2"})
    assert options.tuning.audit_period == 90


def test_our_own_flags_can_be_variables(monkeypatch):
    monkeypatch.setenv("LBC_AUDIT_PERIOD", "0")
    assert parse("--cluster-name=demo").tuning.audit_period == 0


@pytest.mark.parametrize("flag", ["--aws-vpc-tag-key=Name", "--targetgroupbinding-requeue-duration=1s"])
def test_what_is_accepted_and_not_implemented_is_warned_of(flag):
    name = flag.split("=")[-2]
    assert name in str(parse("--cluster-name=demo", flag).warnings)


@pytest.mark.parametrize(
    "flag", ["--feature-gates=Nothing=true", "--sync-period=soon", "--default-tags=elbv2.k8s.aws/cluster=x"]
)
def test_a_bad_value_names_its_flag(flag):
    with pytest.raises(click.ClickException, match=flag.partition("=")[0]):
        parse("--cluster-name=demo", flag)
