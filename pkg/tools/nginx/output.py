"""The files of a migration from ingress-nginx."""

from collections.abc import Sequence
from pathlib import Path

from pkg.k8s.ingress import INGRESS
from pkg.k8s.meta import Json, Ref
from pkg.tools.manifests.memory_api import key_of
from pkg.tools.manifests.reading import manifests_of
from pkg.tools.migrate.output import as_yaml, layout, write_files
from pkg.tools.plan.route_tests import MOST_TESTS

_STEM = "alb-ingresses"


def write_ingresses(ingresses: Sequence[Json], folder: Path, extension: str, *, by_namespace: bool) -> list[Path]:
    return write_files(ingresses, folder, extension, by_namespace=by_namespace, stem=_STEM)


def stale_files(ingresses: Sequence[Json], folder: Path, extension: str, *, by_namespace: bool) -> list[Path]:
    """Returns an earlier run's files, in another format or layout, that have one of the same Ingresses.

    The folder is applied as a whole, so an older copy could take the place of one that has since got a guard.
    """
    patterns = (f"{place}{_STEM}.{suffix}" for place in ("", "*/") for suffix in ("yaml", "json"))
    earlier = {file for pattern in patterns for file in folder.glob(pattern)}
    earlier -= layout(ingresses, folder, extension, by_namespace=by_namespace, stem=_STEM).keys()
    new = {Ref(INGRESS.name, key_of(ingress)) for ingress in ingresses}
    return sorted(file for file in earlier if new & manifests_of(file.name, file.read_bytes()).objects.keys())


def write_tests(tests: Sequence[Json], folder: Path) -> list[Path]:
    """They are YAML under another extension, so that kubectl and `lbc plan` do not take them for manifests."""
    files = []
    for number, start in enumerate(range(0, len(tests), MOST_TESTS), 1):
        files.append(folder / ("route-tests.txt" if number == 1 else f"route-tests-{number}.txt"))
        files[-1].write_text(as_yaml([tests[start : start + MOST_TESTS]]))
    return files
