"""The files of a migration from ingress-nginx."""

from collections.abc import Sequence
from pathlib import Path

from pkg.k8s.meta import Json
from pkg.tools.migrate.output import as_yaml, write_files
from pkg.tools.plan.route_tests import MOST_TESTS


def write_ingresses(ingresses: Sequence[Json], folder: Path, extension: str, *, by_namespace: bool) -> list[Path]:
    return write_files(ingresses, folder, extension, by_namespace=by_namespace, stem="alb-ingresses")


def write_tests(tests: Sequence[Json], folder: Path) -> list[Path]:
    """They are YAML under another extension, so that kubectl and `lbc plan` do not take them for manifests."""
    files = []
    for number, start in enumerate(range(0, len(tests), MOST_TESTS), 1):
        files.append(folder / ("route-tests.txt" if number == 1 else f"route-tests-{number}.txt"))
        files[-1].write_text(as_yaml([tests[start : start + MOST_TESTS]]))
    return files
