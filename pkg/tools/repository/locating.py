"""Finding the folder that a GitOps object means by a repository's URL and a path in it."""

import os
import re
from pathlib import Path
from typing import Any

from pkg.tools.manifests.documents import Unreadable
from pkg.tools.repository.job import Elsewhere, Job


def plain_url(url: str) -> str:
    """Returns host/owner/name, which is the same for a repository's SSH and HTTPS forms, and has no password."""
    rest = re.sub(r"^([\w+]+://)?([^/]*@)?", "", url.strip().lower())
    return re.sub(r":(\d+/)?", "/", rest, count=1).rstrip("/").removesuffix(".git")


def _name(url: str) -> str:
    return plain_url(url).rpartition("/")[2]


def inside(job: Job, repository: Path, path: Path) -> Path:
    """Returns the path without `..`, if it stays in its repository."""
    plain = Path(os.path.normpath(path))
    if "\0" in str(plain) or not plain.is_relative_to(repository):
        wrong = f"{os.path.relpath(plain, repository)[:200]!r} leads out of the repository"
        raise Unreadable(0, wrong, "Give a path from the repository's root")
    return plain


def repository_for(job: Job, url: str, path: str, revision: Any, *, is_git: bool = True) -> Path:
    """Returns the root of the repository at the URL, in which the path exists. An empty URL means this repository.

    The files are those of one revision only, so the revision may not change unseen.
    """
    url = plain_url(url)
    root = job.options.repositories.get(url) or _own_root(job, url, path, is_git)
    remedy = "Give the files of each revision to --from and -f, in a run of their own"
    is_branch = revision in ("", "HEAD", "main", "master", {}, {"branch": "main"}, {"branch": "master"})
    assumption = "" if is_branch else f"the files here stand for the revision {revision} of {url}"
    job.assume("the repository or revision that it deploys", [url, revision or "HEAD"], assumption, remedy)
    return root


def _own_root(job: Job, url: str, path: str, is_git: bool) -> Path:
    tree = job.tree
    # A folder of the checkout may be published as a repository of its own.
    below = [folder for folder in (job.start, *job.start.parents) if tree.root in folder.parents]
    roots = [tree.root, *reversed(below)]
    inside(job, tree.root, tree.root / path)
    root = next((root for root in roots if os.path.lexists(root / path)), None)
    # A fork has another owner, but the same name.
    is_foreign = bool(url and tree.urls) and "$" not in url and _name(url) not in map(_name, tree.urls)
    if root and is_git and not is_foreign:
        (job.known_urls if url in map(plain_url, tree.urls) else job.guessed_urls).add(url)
        return root
    if root and root / path != root:
        job.depend_on(root / path)  # in case it is this repository, under another name
    remedy = f"Give a checkout of it with --repo {url}=PATH" if url else "Correct the path"
    raise Elsewhere(0, f"{path or '.'} of {url or 'its repository'} is not in these files", remedy)
