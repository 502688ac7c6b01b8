"""The old side of a change, taken from git. Nothing is fetched, and the checkout is left as it is."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from pkg.tools.manifests.documents import MOST_BYTES, Unreadable
from pkg.tools.repository.helm import dependencies_of
from pkg.tools.repository.programs import run
from pkg.tools.repository.tree import STDIN, Refused, Tree, checkout_of


def _entries(checkout: Path, *arguments: str) -> list[str]:
    output = run(["git", *arguments], checkout)
    if len(output) > MOST_BYTES:
        raise Unreadable(0, "the checkout has too many files", "Give the old version to --from")
    return [os.fsdecode(entry) for entry in output.split(b"\0") if entry]


def remotes_of(tree: Tree) -> list[str]:
    """Returns the URLs that the checkout was cloned from. It may have none, and git may be missing."""
    if not os.path.exists(tree.root / ".git"):
        return []
    try:
        settings = _entries(tree.root, "config", "-z", "--get-regexp", r"^remote\..*\.url$")
    except Unreadable:
        return []
    urls = (setting.partition("\n")[2] for setting in settings)
    return [url for url in urls if ":" in url and not url.startswith("file:")]


def tree_at(ref: str, new: Tree, folder: Path) -> tuple[Tree, set[str]]:
    """Writes a commit's files into the folder. Returns their tree, and the names of those that differ from today's.

    What git ignores is marked so in `new`, since no commit has it.
    """
    if STDIN in new.tops or any(checkout_of(top) != new.root for top in new.tops):
        raise Refused("--from-git needs all of -f to be in one git checkout. Use --from for other files.")
    try:
        return _tree_at(_commit(ref, new.root), ref, new, folder)
    except Unreadable as error:
        raise Refused(f"--from-git: {error.wrong}. {error.remedy}.") from None


def _commit(ref: str, checkout: Path) -> str:
    run(["git", "rev-parse", "--git-dir"], checkout)  # so that a fault of git's is not taken for one of the name's
    try:
        command = ["git", "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}"]
        commit = run(command, checkout).decode().strip()
    except Unreadable:
        commit = ""
    if not commit.isalnum():
        raise Unreadable(0, f"this checkout has no commit {ref}", "Fetch it first; in GitHub Actions, set fetch-depth")
    return commit


def _tree_at(commit: str, ref: str, new: Tree, folder: Path) -> tuple[Tree, set[str]]:
    checkout, root = new.root, folder / "tree"
    root.mkdir()
    others = "ls-files", "-z", "--others", "--exclude-standard"
    new.unlisted = frozenset(checkout / name for name in _entries(checkout, *others, "--ignored", "--directory"))
    submodules = [entry.partition("\t")[2] for entry in _entries(checkout, "ls-files", "-zs") if entry[:6] == "160000"]
    for top in new.tops:
        if new.unlisted & {top, *top.parents}:
            raise Unreadable(0, f"git ignores {new.label(top)}, so no commit has it", "Give its old version to --from")
    # Not `git archive`, which leaves out and rewrites what .gitattributes tells it to.
    index = {"GIT_INDEX_FILE": str(folder / "index")}
    run(["git", "read-tree", commit], checkout, index)
    run(["git", "checkout-index", "--all", f"--prefix={root}/"], checkout, index)
    changed = _entries(checkout, "diff", "-z", "--name-only", "--no-renames", "--ignore-submodules=none", commit, "--")
    differing = {*changed, *_entries(checkout, *others)}
    _carry_over([name for name in submodules if name not in differing], checkout, root)
    _carry_over(_built_dependencies(new, root), checkout, root)
    tops = [root / top.relative_to(checkout) for top in new.tops]
    return Tree(tops, root, root, prefix=f"{ref}:", urls=new.urls), differing


def _built_dependencies(new: Tree, old_root: Path) -> list[str]:
    """Lists what `helm dependency build` has put into the checkout, for charts that had the same dependencies."""
    names = []
    for path in new.unlisted:
        chart = path.parent if path.name == "charts" else path.parent.parent
        if "charts" in (path.name, path.parent.name) and chart.is_relative_to(new.root):
            wanted = dependencies_of(chart)
            if wanted and wanted == dependencies_of(old_root / new.name(chart)):
                names.append(new.name(path))
    return names


def _carry_over(names: Sequence[str], checkout: Path, root: Path) -> None:
    for name in names:
        source, target = checkout / name, root / name
        if target.resolve() != target or source.is_symlink():
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git"))
        elif source.is_file():
            shutil.copyfile(source, target)
