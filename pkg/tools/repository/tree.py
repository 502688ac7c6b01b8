"""The files of one side of a change. They may be a stranger's, so no path or link in them leads out."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pkg.tools.manifests.documents import Unreadable, read_file

MOST_FILES = 200_000
STDIN = Path("-")


class Refused(Exception):
    """Reading cannot go on at all. The message names the cause and the remedy."""


@dataclass
class Tree:
    tops: list[Path]  # what -f or --from names
    root: Path  # the repository's root, from which Argo CD's and Flux's paths start
    limit: Path | None  # what `..` may not leave. None if neither a checkout nor another side shows where it ends
    given: list[Path] = field(default_factory=list)  # other places that the user has named, and so trusts
    prefix: str | None = None  # what messages put before a name. None for whole paths
    unlisted: frozenset[Path] = frozenset()  # what git ignores
    urls: Sequence[str] = ()  # of the checkout's remotes
    _digests: dict[Path, str] = field(default_factory=dict)
    _contents: dict[Path, bytes] = field(default_factory=dict)

    def read_once(self, path: Path) -> bytes:
        """Reads a file that the user has named, which may be a pipe."""
        if path not in self._contents:
            self._contents[path] = read_file(str(path))
        return self._contents[path]

    def name(self, path: Path) -> str:
        """Returns a name that the same file has on both sides."""
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    def label(self, path: Path) -> str:
        """Returns what messages call a file."""
        if path == STDIN:
            return "<stdin>"
        if self.prefix is None or not path.is_relative_to(self.root):
            return str(path)
        return self.prefix + self.name(path) if self.prefix.endswith(":") else os.path.relpath(path)

    def has(self, path: Path) -> bool:
        if "\0" in str(path):
            return False
        real = Path(os.path.realpath(path))
        if any(real.is_relative_to(place) for place in (self.limit or self.root, *self.given)):
            return True
        return self.limit is None and real == Path(os.path.normpath(path))

    def resolve(self, path: Path) -> Path:
        """Returns the real path. It need not exist."""
        if not self.has(path):
            wrong = f"{self.label(path)} leads out of the repository"
            raise Unreadable(0, wrong, "Keep what is deployed inside the repository")
        return Path(os.path.realpath(path))

    def digest(self, path: Path) -> str:
        """Returns what tells two versions of a file apart. That of a link is its text, and that of no file is empty."""
        if path not in self._digests:
            self._digests[path] = _digest(path)
        return self._digests[path]

    def walk(self, folder: Path, *, with_unlisted: bool = False) -> Iterator[tuple[Path, list[str], list[str]]]:
        """Walks as os.walk does, in order, and through the links that stay inside. Any other link counts as a file."""
        count = 0
        pending: list[tuple[Path, tuple[Path, ...]]] = [(folder, ())]
        while pending:
            current, above = pending.pop()
            above = (*above, current.resolve())
            subfolders: list[str] = []
            files: list[str] = []
            for path in _children(current):
                if path.name != ".git" and (with_unlisted or path not in self.unlisted):
                    is_entered = os.path.isdir(path) and self.has(path) and path.resolve() not in above
                    (subfolders if is_entered else files).append(path.name)
            count += len(files) + len(subfolders)
            if count > MOST_FILES:
                raise Refused(f"{self.label(folder)} has more than {MOST_FILES:,} files. Name a smaller folder.")
            yield current, subfolders, files
            pending += [(current / name, above) for name in reversed(subfolders)]

    def files_under(self, folder: Path, *, with_unlisted: bool = False) -> list[Path]:
        walked = self.walk(folder, with_unlisted=with_unlisted)
        return [current / name for current, _, files in walked for name in files]

    def behind(self, path: Path) -> set[Path]:
        """Returns all that decides what is read at a path: the links on the way, and the file, if that is inside."""
        real = Path(os.path.realpath(path))
        if path in (real, STDIN):
            return {path}
        links = {
            Path(os.path.realpath(step.parent), step.name) for step in (path, *path.parents) if os.path.islink(step)
        }
        return links | ({real} if self.has(path) else set())


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError as error:
        raise Refused(f"{folder} cannot be read ({error.strerror}). Correct its permissions.") from None


def _digest(path: Path) -> str:
    if os.path.islink(path):
        return f"a link to {os.readlink(path)}"
    if not os.path.isfile(path):
        return ""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return f"unreadable {path}"


def checkout_of(path: Path) -> Path | None:
    return next((folder for folder in (path, *path.parents) if os.path.exists(folder / ".git")), None)


def place_of(name: str) -> Path:
    """Returns the whole path for a name on the command line. Links inside a checkout are left to be checked."""
    if name == "-":
        return STDIN
    path = Path(os.path.abspath(name))
    if checkout := checkout_of(path):
        return checkout.resolve() / path.relative_to(checkout)
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _common_folder(tops: Sequence[Path]) -> Path:
    folders = [top if top.is_dir() else top.parent for top in tops if top != STDIN]
    return Path(os.path.commonpath(folders)) if folders else Path.cwd()


def _tree(names: Sequence[str], root: Path, limit: Path | None) -> Tree:
    tops = [place_of(name) for name in names]
    outside = [top for top in tops if top != STDIN and not checkout_of(top)]
    return Tree(tops, root, limit, outside, None if any(map(os.path.isabs, names)) else "")


def lone_tree(names: Sequence[str]) -> Tree:
    folder = _common_folder([place_of(name) for name in names])
    checkout = checkout_of(folder)
    here = Path.cwd()
    return _tree(names, checkout or (here if folder.is_relative_to(here) and here.name else folder), checkout)


def paired_trees(old_names: Sequence[str], new_names: Sequence[str]) -> tuple[Tree, Tree]:
    """Unless each side is a checkout, the roots are where the paths part: `old` and `new`, for old/a and new/a."""
    old, new = (_common_folder([place_of(name) for name in names]) for names in (old_names, new_names))
    old_checkout, new_checkout = checkout_of(old), checkout_of(new)
    if old_checkout and new_checkout and old_checkout != new_checkout:
        old, new = old_checkout, new_checkout
    while old != new and old.name == new.name and old != old_checkout and new != new_checkout:
        old, new = old.parent, new.parent
    if old == new:
        return lone_tree(old_names), lone_tree(new_names)
    return _tree(old_names, old, old_checkout or old), _tree(new_names, new, new_checkout or new)
