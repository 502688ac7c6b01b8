"""Running helm, kubectl and git on files that may be a stranger's: with limits, and with no way to a network."""

import contextlib
import os
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from pkg.tools.manifests.documents import MOST_BYTES, Unreadable

MOST_SECONDS = 120
_MOST_MEMORY = 2 << 30
_OFFLINE = {
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LFS_SKIP_SMUDGE": "1",
    "KUBECONFIG": os.devnull,
}


class Missing(Unreadable):
    """A program is not installed."""


def run(command: Sequence[str], folder: Path, variables: Mapping[str, str] | None = None) -> bytes:
    """Returns what the program prints, cut just past the size of a file that can be read."""
    tool = " ".join(command[:2])
    program = shutil.which(command[0])
    if program is None:
        raise Missing(0, f"it needs `{tool}`, and {command[0]} is not on PATH", f"Install {command[0]}")
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                [os.path.abspath(program), *command[1:]],
                cwd=folder,
                env={**os.environ, **_OFFLINE, **(variables or {})},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
            )
        except (OSError, ValueError) as error:
            raise Unreadable(0, f"`{tool}` cannot be run with these values ({error})", "Correct them") from None
        _wait_for(process, tool)
        if process.returncode:
            errors.seek(0)
            said = " ".join(errors.read(4000).decode(errors="replace").split())
            if "out of memory" in said or "cannot allocate memory" in said:
                said = f"it needs more than {_MOST_MEMORY >> 30} GiB of memory"
            raise Unreadable(0, f"`{tool}` failed: {said[:1000].rstrip('.')}", "Correct that")
        output.seek(0)
        return output.read(MOST_BYTES + 1)


def _wait_for(process: "subprocess.Popen[bytes]", tool: str) -> None:
    with contextlib.suppress(AttributeError, OSError):  # only Linux has it, and the process may have ended
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    try:
        process.wait(MOST_SECONDS)
    except subprocess.TimeoutExpired:
        raise Unreadable(0, f"`{tool}` took more than {MOST_SECONDS} s", "Run it yourself, to see why") from None
    finally:
        process.kill()
        process.wait()


class Workshop:
    """A folder for the copies that programs work on, and what they have printed. Both sides share it.

    So what is the same on both sides is rendered once, and comes out the same even if it has random parts.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self.results: dict[object, bytes | Unreadable] = {}

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder))

    def run_on(self, command: Sequence[str], files: Mapping[str, Path | bytes]) -> bytes:
        """Runs a program in a folder that has only these files, so it can read none that we do not know of."""
        folder = self.new_folder()
        try:
            for name, content in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                if isinstance(content, bytes):
                    (folder / name).write_bytes(content)
                else:
                    shutil.copyfile(content, folder / name)
            return run(command, folder)
        except OSError as error:
            raise Unreadable(0, f"{name} cannot be copied ({error.strerror})", "Correct its permissions") from None
        except Unreadable as error:
            error.wrong = error.wrong.replace(f"{folder}/", "").replace(str(folder), ".")
            raise
        finally:
            shutil.rmtree(folder)
