"""Chooses the target, cleans up after it, and writes the report. Only `--account` reaches beyond loopback."""

import contextlib
import json
import os
import re
import signal
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import pytest

from e2e.target import TAG, Target

_ANNOUNCEMENT = """\
This would create, in the account {account} and the cluster of the context {context}:
  - a namespace {tag}-RANDOM with up to 20 small pods, and a GatewayClass of that name;
  - up to 5 internet-facing ALBs and 2 NLBs at a time, open only to {source_cidr}, which AWS bills by the hour;
  - their target groups and security groups, and rules in the nodes' security groups;
  - an endpoint service that only this account may use;
  - 8 certificates at most, which count against ACM's yearly quotas. One is in a second Region.
Load balancers and groups get the tag {tag}. All is deleted at the end, also after Ctrl-C.
"""
_NEEDED = "context", "subnets", "source_cidr"
_outcomes = {}


def pytest_addoption(parser):
    group = parser.getgroup("a real account")
    group.addoption("--account", help="Its id. The credentials in the environment must be for it.")
    group.addoption("--context", help="Of the kubeconfig: an EKS cluster in which lbc runs.")
    group.addoption("--subnets", help="Two public subnets of the cluster's VPC, with a comma between them.")
    group.addoption("--source-cidr", help="The range that this machine's requests come from.")
    group.addoption("--yes", action="store_true", help="Go on after the list of what is created.")
    parser.addoption("--report", default="e2e-report.md")


def pytest_sessionstart(session):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = session.config.option
    if not options.account:
        return
    if not all(getattr(options, name) for name in _NEEDED):
        pytest.exit("--account needs --context, --subnets and --source-cidr", 2)
    print(_ANNOUNCEMENT.format(tag=TAG, **vars(options)))
    if not options.yes:
        pytest.exit("nothing was created. Add --yes to go on", 2)


@contextlib.contextmanager
def _sandbox(folder):
    from tests.conftest import ROOT  # which also takes any real credentials out of the environment
    from tests.harness import binaries
    from tests.harness.dev import running

    bin_dir = binaries.find_or_install(ROOT / ".tools")
    with running(folder, bin_dir) as (lab, variables):
        role = lab.restrict("standard")
        # A pod's sleep of 30 s takes 3 s, and AWS is slow enough for a rollout without it to lose requests.
        lab.kubelet.time_scale = 0.1
        lab.sandbox.seconds_to_healthy = 1
        lab.sandbox.deregistration_lag = 0.5
        os.environ.update(AWS_ENDPOINT_URL=variables["AWS_ENDPOINT_URL"], AWS_DEFAULT_REGION=lab.sandbox.region)
        kubectl = [bin_dir / "kubectl", f"--kubeconfig={variables['KUBECONFIG']}", f"--cache-dir={folder}/cache"]
        subnets = [subnet.id for subnet in lab.sandbox.subnets if subnet.public]
        with Target(
            kubectl, lab.sandbox.vpc_id, subnets, "10.0.0.0/8", patience=90, proxy=variables["SANDBOX"]
        ) as target:
            yield target
        assert not lab.leftovers() and not lab.aws.groups()
        assert role.allowed and not role.denied


def _real_account(options):
    target = Target(
        ["kubectl", f"--context={options.context}"], "", options.subnets.split(","), options.source_cidr, patience=900
    )
    if (account := target.aws("sts").get_caller_identity()["Account"]) != options.account:
        pytest.exit(f"the credentials are for the account {account}", 2)
    target.vpc_id = target.aws("ec2").describe_subnets(SubnetIds=target.subnets)["Subnets"][0]["VpcId"]
    return target


@pytest.fixture(scope="session")
def target(pytestconfig, tmp_path_factory):
    options = pytestconfig.option
    with _real_account(options) if options.account else _sandbox(tmp_path_factory.mktemp("e2e")) as target:
        server = json.loads(target.kubectl("version", "-o", "json"))["serverVersion"]["gitVersion"]
        target.open_namespace()
        yield target
        _write_report(Path(options.report), target, server)


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        _outcomes[report.nodeid] = report


def _write_report(path, target, server):
    where = "the sandbox" if target.is_sandbox else f"AWS in {target.aws('ec2').meta.region_name}"
    lines = [
        f"# lbc {version('lbc')} against {where}",
        "",
        f"{datetime.now(UTC):%Y-%m-%d}, Kubernetes {server}, tag {TAG}={target.name}",
        "",
    ]
    lines += [f"- {report.outcome}: `{name}`, {report.duration:.0f} s" for name, report in _outcomes.items()]
    lines += [
        "",
        "## Open questions",
        "",
        *(f"- {question} `{answer}`" for question, answer in target.findings.items()),
    ]
    for name, report in _outcomes.items():
        lines += ["", f"## `{name}`", "", "````", report.longreprtext, "````"] if report.failed else []
    path.write_text(re.sub(r"\b\d{12}\b", "ACCOUNT", "\n".join(lines).replace(target.source_cidr, "SOURCE")) + "\n")
