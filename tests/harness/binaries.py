"""Finds the control plane's programs on PATH, or installs conda-forge's builds of them."""

import asyncio
import contextlib
import fcntl
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
_PACKAGES = ("etcd", "kubernetes-server", "kubernetes-client")
_INSTALL_SECONDS = 600


class Unavailable(Exception):
    """The programs are not on PATH and cannot be installed. The message says why."""


def find_or_install(tools: Path) -> Path:
    """A folder that holds all of `PROGRAMS`. Anything new goes under `tools`. Several processes may call at once."""
    found = {name: Path(path).absolute() for name in PROGRAMS if (path := shutil.which(name))}
    folders = {path.parent for path in found.values()}
    if len(found) == len(PROGRAMS) and len(folders) == 1:
        return folders.pop()
    with _locked(tools := tools.absolute()):
        # kubectl is only for people, so its absence alone is no reason to download anything.
        if found.keys() >= set(PROGRAMS[:3]):
            return _link(found, tools / "bin")
        return _install(tools / "kubernetes", _PACKAGES, PROGRAMS)


def helm(tools: Path) -> Path:
    return _one_program(tools, "helm", "kubernetes-helm")


def nginx(tools: Path) -> Path:
    return _one_program(tools, "nginx", "nginx")


def _one_program(tools: Path, program: str, package: str) -> Path:
    if found := shutil.which(program):
        return Path(found)
    with _locked(tools := tools.absolute()):
        return _install(tools / program, (package,), (program,)) / program


@contextlib.contextmanager
def _locked(tools: Path) -> Iterator[None]:
    try:
        tools.mkdir(parents=True, exist_ok=True)
        with (tools / "install.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise Unavailable(f"cannot use {tools}: {error}") from error


def _link(programs: dict[str, Path], folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    for name, path in programs.items():
        link = folder / name
        if link.resolve() != path.resolve():
            link.unlink(missing_ok=True)
            link.symlink_to(path)
    return folder


def _install(prefix: Path, packages: Sequence[str], programs: Sequence[str]) -> Path:
    # Written last, so that an interrupted install is done again.
    done = prefix / ".complete"
    if not done.exists():
        shutil.rmtree(prefix, ignore_errors=True)
        try:
            asyncio.run(asyncio.wait_for(_download(prefix, packages), _INSTALL_SECONDS))
        except Exception as error:  # rattler's errors share no base class
            reason = f"installing them from conda-forge failed: {type(error).__name__}: {error}"
            raise Unavailable(f"{', '.join(programs)} are not all on PATH, and {reason}") from error
        if missing := [name for name in programs if not (prefix / "bin" / name).exists()]:
            raise Unavailable(f"conda-forge's packages for this platform lack {', '.join(missing)}")
        done.touch()
    return prefix / "bin"


async def _download(prefix: Path, packages: Sequence[str]) -> None:
    import rattler  # a development dependency, and needed only here

    cache = prefix.with_name("cache")
    gateway = rattler.Gateway(cache_dir=cache / "repodata")
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, gateway=gateway, virtual_packages=system)
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)
