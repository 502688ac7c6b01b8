"""What the read-only commands share: their options, how they get a plan, and how they fail."""

import atexit
import contextlib
import gc
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from controller.commands.flag_parsing import BadFlag, Callback, settings_from, with_flags
from controller.commands.flag_syntax import DURATION
from controller.commands.flags import RUN_FLAGS, SETTINGS_FLAGS
from pkg.tools.terminal import printable

if TYPE_CHECKING:
    from pkg.tools.manifests.reading import Manifests
    from pkg.tools.plan.run import Results
    from pkg.tools.subjects import Subject

_CONNECTION = ("kubeconfig", "aws-region", "aws-api-endpoints", "aws-rate-scale", "leader-election-namespace")
PATHS = click.Path(allow_dash=True, exists=True)
FILE = click.Path(exists=True, dir_okay=False)


def _all(*decorators: Callable[[Callback], Callback]) -> Callable[[Callback], Callback]:
    def decorate(function: Callback) -> Callback:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


namespace_option = click.option("-n", "--namespace", default="default", help="For objects that name none.")
connection_options = _all(
    with_flags([flag for flag in RUN_FLAGS if flag.name in _CONNECTION]),
    with_flags(SETTINGS_FLAGS, hidden=True),
)
cluster_options = _all(click.option("--context", help="The kubeconfig's context."), connection_options)
reading_options = _all(
    click.option("--values", type=FILE, multiple=True, help="A values file, for a folder that is a Helm chart."),
    click.option("--release-name", default="", help="For the same. By default the chart's name."),
    namespace_option,
)
source_options = _all(
    click.option(
        "-f", "--filename", "files", type=PATHS, multiple=True, help="A file, a folder, or - for standard input."
    ),
    reading_options,
    click.option("--live", is_flag=True, help="Read the real cluster and AWS. Nothing is written."),
)


def output_option(*formats: str) -> Callable[[Callback], Callback]:
    return click.option("-o", "--output", type=click.Choice(["text", *formats]), default="text", show_default=True)


def duration(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    """The callback of an option that takes a duration."""
    try:
        return None if text is None else float(DURATION.parse(text))
    except ValueError as error:
        raise BadFlag(printable(f"{option.opts[0]}={text}: {error}.")) from None


def subject_of(words: Sequence[str], namespace: str) -> "Subject":
    """Reads the arguments that name what a command is about. KIND and NAME may be two."""
    from pkg.tools.subjects import parse_subject

    try:
        subject = parse_subject("/".join(words), namespace)
    except ValueError as error:
        raise BadFlag(printable(f"{error}.")) from None
    if len(words) > (2 if subject.ref else 1):
        raise BadFlag("give one URL, host, DNS name, ARN or object.")
    return subject


def echo_lines(lines: Iterable[str]) -> None:
    # Whatever the locale, nothing fails to print.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    click.echo("\n".join(lines))


@contextlib.contextmanager
def reaching_out() -> Iterator[None]:
    """Turns a failure to read the cluster or the account into a one-line error, in place of a traceback."""
    from pkg.aws.errors import AwsError
    from pkg.k8s.api import ApiError
    from pkg.k8s.client import ConfigurationError
    from pkg.model.problems import Obstacle

    try:
        yield
    except (AwsError, ApiError, ConfigurationError, Obstacle) as error:
        raise click.ClickException(printable(error)) from None


@contextlib.contextmanager
def showing_progress(first: str) -> Iterator[Callable[[str], None]]:
    """Gives a function that tells a terminal what is being done. A pipe is told nothing."""
    if not sys.stderr.isatty():
        yield lambda text: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(first) as status:
        yield lambda text: status.update(Text(printable(text)))


def _old_values(values: dict[str, Any]) -> Iterator[str]:
    """Yields the earlier version of each file of --values, if it had one."""
    from pkg.tools.manifests.sources import earlier_version

    for name in values["values"]:
        earlier = earlier_version(name, values["files"], values["old_files"])
        if earlier is None:
            raise BadFlag(f"{name} is outside the folders of -f, so give its earlier version with --from-values.")
        if earlier.exists():
            yield str(earlier)


def read_files(names: Sequence[str], values: dict[str, Any]) -> "Manifests":
    """Reads files and folders as the `reading_options` among the values say. Every command reads through this."""
    from pkg.tools.manifests.reading import read_manifests
    from pkg.tools.manifests.sources import ChartOptions

    manifests = read_manifests(names, values["namespace"], ChartOptions(values["values"], values["release_name"]))
    if (values["values"] or values["release_name"]) and not manifests.has_chart:
        raise BadFlag("--values and --release-name are for a chart, and -f names none.")
    return manifests


def _read(values: dict[str, Any]) -> tuple["Manifests", "Manifests | None"]:
    """Reads the manifests of -f, and those of --from if it is given."""
    from pkg.tools.manifests.reading import read_manifests
    from pkg.tools.manifests.sources import ChartOptions

    namespace, release = values["namespace"], values["release_name"]
    new = read_files(values["files"], values)
    old = None
    if values.get("old_files"):
        charts = ChartOptions(values["from_values"] or list(_old_values(values)), release)
        old = read_manifests(values["old_files"], namespace, charts, may_be_empty=True)
    if values.get("from_values") and not (old and old.has_chart):
        raise BadFlag("--from-values is for a chart, and --from names none.")
    return new, old


def get_results(context: click.Context) -> "Results":
    """Makes the plan that the options ask for: of the real cluster with --live, and else in the sandbox."""
    values: dict[str, Any] = context.params
    files, old_files = values["files"], values.get("old_files")
    if not files and not values["live"]:
        raise BadFlag("give -f FILE, or --live.")
    if old_files and values["live"]:
        raise BadFlag("--from and --live each say what exists now. Give one.")
    if [*files, *(old_files or ())].count("-") > 1:
        raise BadFlag("standard input can be read only once.")
    gc.set_threshold(100_000)  # nearly all that a plan makes lives to its end
    atexit.register(gc.freeze)  # or Python would search it all for garbage as it exits
    with showing_progress("Planning") as progress, reaching_out():
        manifests, old_manifests = _read(values)
        if values["live"]:
            from controller.commands.cluster import connect_cluster
            from pkg.tools.plan.live import connect_aws, plan_in_cluster

            cluster = connect_cluster(context)
            return plan_in_cluster(cluster, connect_aws(cluster), manifests, progress, quotas=values.get("quotas"))
        try:
            from controller.daemon.pipeline import Pipeline
            from pkg.tools.plan.sandboxed import plan_in_sandbox
        except ModuleNotFoundError as error:
            if not (error.name or "").startswith("moto"):
                raise
            remedy = "From a checkout: pipx install '.[plan]', or uv tool install '.[plan]'"
            raise BadFlag(f"planning without --live needs moto, which is in the extra `plan`. {remedy}.") from None
        settings = settings_from(values | {"cluster_name": values["cluster_name"] or "demo"})
        return plan_in_sandbox(Pipeline, settings, manifests, old_manifests, progress, quotas=values.get("quotas"))
