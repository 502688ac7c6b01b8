"""One piece of rendering, with a record of the files that it depends on and of what it could not see."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

from pkg.k8s.meta import Json, Ref
from pkg.tools.manifests.documents import Unreadable, read_documents, read_file
from pkg.tools.repository.programs import Workshop
from pkg.tools.repository.tree import Tree


@dataclass(frozen=True)
class Options:
    """What the user has said about one side."""

    namespace: str = "default"
    values: Sequence[Path] = ()  # for charts that no GitOps object names
    release: str = ""  # for the same. By default the chart's name
    charts: Mapping[str, Path] = field(default_factory=dict)  # by NAME or NAME@VERSION
    repositories: Mapping[str, Path] = field(default_factory=dict)  # by URL
    variables: Mapping[str, str] = field(default_factory=dict)
    with_variants: bool = False  # whether a chart's values-ENVIRONMENT.yaml files each stand for an environment


class Elsewhere(Unreadable):
    """Nothing is wrong with the files, but something that is needed is not among them."""


class Sight(Enum):
    BROKEN = auto()  # it could not be rendered or read
    ELSEWHERE = auto()  # what it makes is not known
    ASSUMED = auto()  # it was rendered, on an assumption about its state
    GUESSED = auto()  # the same, but the assumption is too weak to pass any change


@dataclass
class Gap:
    """Something that cannot be seen. While its state and its files stay as they are, so does what it hides."""

    sight: Sight
    topic: str
    why: str
    remedy: str
    state: Any = None
    files: frozenset[str] = frozenset()
    subject: Ref = field(default=Ref("", ""))
    file: str = ""  # as messages show it
    line: int = 0
    place: str = ""  # the name of the file or folder that declares it
    lineage: frozenset[str] = frozenset()  # the files that have gone into its declaration
    is_named: bool = False  # by -f itself, so that it may not stay broken


@dataclass
class Output:
    place: Path | None  # None for the file of the object that has made it
    data: bytes
    is_rendered: bool = True
    is_by_defaults: bool = False  # of a chart to which no file and no option gives values


@dataclass
class Job:
    tree: Tree
    options: Options
    workshop: Workshop
    start: Path  # the file or folder under -f that has led here
    # Returns the nearest object of a kind, namespace and name.
    find: Callable[[str, str, str], Json | None] = lambda kind, namespace, name: None
    inputs: set[Path] = field(default_factory=set)
    folders: set[Path] = field(default_factory=set)  # the charts and kustomizations that it has rendered
    # Inputs that may have had no effect, each with a test of that. It takes time, so only those that differ get it.
    doubtful: dict[Path, Callable[[], bool]] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)
    guessed_urls: set[str] = field(default_factory=set)  # repositories that were taken for this one
    known_urls: set[str] = field(default_factory=set)  # those that are known to be this one

    def locate(self, path: Path) -> Path:
        """Returns the real path, and records that the result depends on it, even if it is absent."""
        real = self.tree.resolve(path)
        self.inputs |= self.tree.behind(path)
        return real

    def file(self, path: Path) -> Path:
        real = self.locate(path)
        if not os.path.isfile(real):
            raise Unreadable(0, f"there is no file {self.tree.label(Path(os.path.normpath(path)))}", "Correct the name")
        return real

    def read(self, path: Path) -> bytes:
        return read_file(str(self.file(path)))

    def settings(self, path: Path) -> Json:
        """Reads a file that holds one mapping, such as Chart.yaml."""
        data = self.read(path)
        try:
            return next((document for document in read_documents(data, lenient=True) if isinstance(document, dict)), {})
        except Unreadable as error:
            raise Unreadable(0, f"{self.tree.label(path)}:{error.line}: {error.wrong}", error.remedy) from None

    def depend_on(self, folder: Path) -> None:
        """Records every file under a folder, for a result that cannot be had but would depend on them."""
        if self.tree.has(folder) and os.path.isdir(folder):
            for path in self.tree.files_under(folder):
                self.inputs |= self.tree.behind(path)

    def names(self, paths: Iterable[Path]) -> frozenset[str]:
        return frozenset(map(self.tree.name, paths))

    def assume(self, topic: str, state: Any, assumption: str, remedy: str) -> None:
        """Records what the rendering has taken on trust. An empty assumption is not listed."""
        self.gaps.append(Gap(Sight.ASSUMED, topic, assumption, remedy, state))

    def render(self, command: Sequence[str], files: Mapping[str, Path | bytes]) -> bytes:
        """Runs a program on copies of the files, unless it has run on the same before."""
        contents = ((name, self.tree.digest(file) if isinstance(file, Path) else file) for name, file in files.items())
        key = tuple(command), frozenset(contents)
        results = self.workshop.results
        if key not in results:
            try:
                results[key] = self.workshop.run_on(command, files)
            except Unreadable as error:
                results[key] = error
        result = results[key]
        if isinstance(result, Unreadable):
            raise result
        return result
