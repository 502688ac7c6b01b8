import msgspec
import pytest

from controller.daemon.pipeline import Pipeline
from pkg.k8s.bindings import BINDING
from pkg.model.settings import Settings
from pkg.sandbox.account import Sandbox
from pkg.tools.manifests.reading import manifests_of
from pkg.tools.plan.sandboxed import plan_in_sandbox
from tests.harness.cli import as_yaml


@pytest.fixture
def deploy(tmp_path):
    """Returns the accepted writes and the bindings as text without quotes, and the errors."""

    def run(*objects):
        (path := tmp_path / "all.yaml").write_text(as_yaml(*objects))
        sandbox = Sandbox()
        sandbox.quota_values["CapacityUnitsLimitExceeded"] = 10_000
        results = plan_in_sandbox(
            Pipeline, Settings("demo"), manifests_of(str(path), path.read_bytes()), None, print, sandbox
        )
        made = [(call.operation, call.params) for call in sandbox.writes() if not call.error]
        made += [msgspec.to_builtins(found.spec) for found in results.pipeline.caches[BINDING].all()]
        errors = [str(found.problem) for found in results.findings if found.problem.blocking]
        return repr(made).replace("'", "").replace("{", "{ "), errors

    return run
