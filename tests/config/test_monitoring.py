import json
import re

import yaml
from prometheus_client import REGISTRY, generate_latest

from tests.harness.manifests import deployment, ingress, service

from .files import CONFIG


def test_alerts_and_dashboard_ask_only_for_metrics_that_exist():
    import controller.daemon.app  # noqa: F401

    rules = yaml.safe_load((CONFIG / "monitoring" / "alerts.yaml").read_text())["groups"][0]["rules"]
    panels = json.loads((CONFIG / "monitoring" / "dashboard.json").read_text())["panels"]
    queries = " ".join(found["expr"] for found in (*rules, *(one for panel in panels for one in panel["targets"])))
    asked = {
        name.removesuffix("_bucket")
        for name in re.findall(r"\b(?:aws|awslbc|leader|workqueue|controller)_\w+", queries)
    }
    assert asked and asked <= set(re.findall(r"# TYPE (\S+)", generate_latest(REGISTRY).decode()))


def test_a_series_goes_with_its_object(lab):
    def series():
        return {
            line.partition("{")[0] for line in generate_latest().decode().splitlines() if f'{lab.namespace}"' in line
        }

    lab.apply(deployment(), service(), ingress())
    lab.start()
    lab.settle()
    lab.apply(ingress(annotations={"scheme": "wrong"}))
    lab.settle()
    assert series() == {"awslbc_object_failing", "awslbc_ungated_pods", "aws_target_group_info"}
    lab.delete("Ingress", "web")
    lab.settle(patience=30)
    assert not series()
