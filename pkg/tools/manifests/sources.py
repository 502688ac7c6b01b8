"""Finding the manifests under a path. A folder with a kustomization or a chart is rendered by its own tool."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pkg.tools.manifests.documents import MOST_BYTES, Unreadable, read_documents

_SUFFIXES = ".yaml", ".yml", ".json"
_KUSTOMIZATIONS = "kustomization.yaml", "kustomization.yml", "Kustomization"
_CHART = "Chart.yaml"
_RENDER_SECONDS = 300


@dataclass(frozen=True)
class Source:
    label: str
    read: Callable[[], bytes]  # raises Unreadable
    only_manifests: bool = True  # false for a file that was merely found in a folder
    tool: str = ""  # the program that renders it


@dataclass(frozen=True)
class ChartOptions:
    values: Sequence[str] = ()
    release: str = ""  # by default the chart's name


def sources_under(name: str, namespace: str, charts: ChartOptions) -> list[Source]:
    """Returns what there is to read under a file, a folder, or `-` for standard input."""
    top = Path(name)
    if top.name in (*_KUSTOMIZATIONS, _CHART):
        return [_rendered(top.parent, namespace, charts)]
    if name == "-" or not top.is_dir():
        return [Source("<stdin>" if name == "-" else name, partial(read_file, name))]
    paths = _walk(top)
    # A base is read through the overlays that use it.
    bases = {part for path in paths for part in _parts_of(path)}
    sources = []
    for path in paths:
        if path.resolve() in bases:
            continue
        if path.is_dir():
            sources.append(_rendered(path, namespace, charts))
        else:
            sources.append(Source(str(path), partial(read_file, str(path)), only_manifests=False))
    return sources


def manifest_files_in(folder: Path) -> list[str]:
    """Lists the YAML and JSON files of a folder, without those of its subfolders."""
    return sorted(str(path) for path in folder.iterdir() if _is_manifest_file(path))


def _is_manifest_file(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and path.is_file()


def earlier_version(name: str, folders: Sequence[str], earlier_folders: Sequence[str]) -> Path | None:
    """Returns the same place in the earlier version of the folder that has this file. None if no folder has it."""
    path = Path(name).resolve()
    for folder, earlier_folder in zip(folders, earlier_folders, strict=False):
        root = Path(folder).resolve()
        if path.is_relative_to(root):
            return Path(earlier_folder, path.relative_to(root))
    return None


def read_file(name: str) -> bytes:
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as file:
            return file.read(MOST_BYTES + 1)
    except OSError as error:
        raise Unreadable(0, f"it cannot be read ({error.strerror})", "Correct the name or its permissions") from None


def _walk(top: Path) -> list[Path]:
    """Lists the manifest files under a folder, and the folders that are to be rendered. Hidden ones are skipped."""
    paths: list[Path] = []
    for folder, subfolders, files in os.walk(top):
        if any(name in files for name in (*_KUSTOMIZATIONS, _CHART)):
            paths.append(Path(folder))
            subfolders.clear()
        else:
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            visible = (Path(folder, name) for name in files if not name.startswith("."))
            paths += filter(_is_manifest_file, visible)
    return sorted(paths)


def _settings_in(folder: Path, *names: str) -> dict[str, Any]:
    """Reads the first of these files that exists. Errors are left for helm or kustomize to report."""
    for file in (folder / name for name in names if (folder / name).is_file()):
        try:
            return next(
                (document for document in read_documents(read_file(str(file))) if isinstance(document, dict)), {}
            )
        except Unreadable:
            break
    return {}


def _parts_of(folder: Path) -> Iterator[Path]:
    """Yields the local files and folders that a folder's kustomization includes."""
    kustomization = _settings_in(folder, *_KUSTOMIZATIONS)
    for names in (kustomization.get(field) for field in ("resources", "bases", "components")):
        for name in names if isinstance(names, list) else ():
            if os.path.exists(part := folder / str(name)) and part.resolve() != folder.resolve():
                yield part.resolve()


def _rendered(folder: Path, namespace: str, charts: ChartOptions) -> Source:
    # The paths are absolute, so that the tool cannot take one for a flag.
    if any((folder / name).is_file() for name in _KUSTOMIZATIONS):
        command = ["kubectl", "kustomize", str(folder.absolute())]
    else:
        release = charts.release or str(_settings_in(folder, _CHART).get("name", "release"))
        values = (f"--values={Path(name).absolute()}" for name in charts.values)
        options = [f"--name-template={release}", f"--namespace={namespace}", "--skip-tests", *values]
        command = ["helm", "template", str(folder.absolute()), *options]
    return Source(f"{folder} (rendered)", partial(_run, command), tool=command[0])


def _run(command: list[str]) -> bytes:
    tool = " ".join(command[:2])
    if shutil.which(command[0]) is None:
        raise Unreadable(0, f"it needs `{tool}`, and {command[0]} is not on PATH", f"Install {command[0]}")
    try:
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=_RENDER_SECONDS)
    except subprocess.TimeoutExpired:
        raise Unreadable(0, f"`{tool}` took more than {_RENDER_SECONDS} s", "Run it yourself, to see why") from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())[:1000]
        raise Unreadable(0, f"`{tool}` failed: {said}", "Correct that")
    return done.stdout
