"""Which files differ between two sides, and which of them the user has exempted."""

import os
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from pkg.tools.repository.tree import STDIN, Tree


class Changes:
    def __init__(self, old: Tree | None, new: Tree, ignored: Sequence[str], by_git: Collection[str] | None) -> None:
        """`by_git` names the files that git says differ. It knows about line ends, filters and submodules."""
        self._old = old
        self._new = new
        self._ignored = [pattern.removeprefix("./").removeprefix("**/").rstrip("/") for pattern in ignored]
        self._ignored += [pattern.replace("/**/", "/") for pattern in self._ignored if "/**/" in pattern]
        self._by_git = by_git

    def differs(self, name: str) -> bool:
        if self._by_git is not None:
            return name in self._by_git
        old, new = self._old, self._new
        return old is not None and old.digest(old.root / name) != new.digest(new.root / name)

    def is_ignored(self, name: str) -> bool:
        """A pattern may match the file's own name or a folder above it, from the root, from -f or from here."""
        path = self._new.root / name
        spellings = {name, self._new.label(path)}
        spellings |= {str(path.relative_to(top)) for top in self._new.tops if top in path.parents}
        for spelling in map(PurePosixPath, spellings):
            for part in (spelling, *spelling.parents[:-1]):
                if any(fnmatchcase(str(part), glob) or fnmatchcase(part.name, glob) for glob in self._ignored):
                    return True
        return False

    def under_tops(self) -> list[str]:
        """Lists the files under -f or --from that differ, and those that a link there leads to."""
        if self._old is None:
            return []
        old, new = _listing(self._old), _listing(self._new)
        if self._by_git is None:
            return sorted(name for name in old | new if (name in old) != (name in new) or self.differs(name))
        root, tops = self._new.root, self._new.tops
        beneath = (name for name in self._by_git if any((root / name).is_relative_to(top) for top in tops))
        return sorted({*beneath, *filter(self.differs, old | new)})

    def label(self, name: str) -> str:
        """Returns what messages call a file, on the side that has it."""
        tree = self._old if self._old and not os.path.lexists(self._new.root / name) else self._new
        return tree.label(tree.root / name)


def _listing(tree: Tree) -> set[str]:
    paths = {path for top in tree.tops for file in _files(tree, top) for path in tree.behind(file)}
    return {tree.name(path) for path in paths if os.path.islink(path) or os.path.isfile(path)}


def _files(tree: Tree, top: Path) -> Iterable[Path]:
    """A file that is named by itself is read as it is, or reported as broken."""
    return tree.files_under(top) if top != STDIN and os.path.isdir(top) and tree.has(top) else ()
