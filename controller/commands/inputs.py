"""What the read-only commands share: their options, how they get a plan, and how they fail."""

import atexit
import contextlib
import dataclasses
import gc
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from controller.commands.flag_parsing import BadFlag, Callback, settings_from, with_flags
from controller.commands.flag_syntax import DURATION
from controller.commands.flags import RUN_FLAGS, SETTINGS_FLAGS
from controller.daemon.lean_imports import defer_start
from pkg.tools.terminal import printable

if TYPE_CHECKING:
    from pkg.tools.manifests.reading import Manifests
    from pkg.tools.plan.run import Results
    from pkg.tools.repository.reading import Repository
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


def _pairs(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, has_value, value = text.partition("=")
        if not name or not has_value:
            raise BadFlag(printable(f"{option.opts[0]} {text}: expected {option.metavar}."))
        if str(option.metavar).endswith("PATH") and not os.path.exists(value):
            raise BadFlag(printable(f"{option.opts[0]} {text}: there is no {value}."))
        pairs[name] = value
    return pairs


def _pair_option(flag: str, name: str, form: str, help_text: str) -> Callable[[Callback], Callback]:
    return click.option(flag, name, metavar=form, multiple=True, callback=_pairs, help=help_text)


reading_options = _all(
    click.option("--values", type=FILE, multiple=True, help="A values file, for a folder that is a Helm chart."),
    click.option("--release-name", "release", default="", help="For the same. By default the chart's name."),
    _pair_option("--chart", "charts", "NAME=PATH", "A copy of a chart from elsewhere. NAME may end in @VERSION."),
    _pair_option("--repo", "repositories", "URL=PATH", "A checkout of a repository that Argo CD or Flux reads."),
    _pair_option("--set-var", "variables", "NAME=VALUE", "Fills in $NAME and ${NAME}."),
    click.option("--vars-file", "variable_files", type=FILE, multiple=True, help="The same, with one on each line."),
    click.option("--environment", "environments", metavar="NAME", multiple=True, help="Only this environment."),
    click.option("--ignore", "ignored", metavar="GLOB", multiple=True, help="Files that may differ or break unseen."),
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


def read_repository(names: Sequence[str], values: dict[str, Any], *, wants_one: bool = False) -> "Repository":
    """Reads files and folders as the `reading_options` among the values say. Every command reads through this."""
    from pkg.tools.repository import reading
    from pkg.tools.repository.tree import Refused

    given = {field.name: values[field.name] for field in dataclasses.fields(reading.Request) if field.name in values}
    given |= {"files": names, "wants_one": wants_one}
    try:
        return reading.read_repository(reading.Request(**given))
    except reading.Misuse as error:
        raise BadFlag(printable(error)) from None
    except Refused as error:
        raise click.ClickException(printable(error)) from None


def read_files(names: Sequence[str], values: dict[str, Any]) -> "Manifests":
    """Reads the files of one environment."""
    return read_repository(names, values, wants_one=True).only_manifests()


def check_sources(values: dict[str, Any]) -> None:
    files, old_files = values["files"], values.get("old_files", ())
    if not files and not values["live"]:
        raise BadFlag("give -f FILE, or --live.")
    if bool(old_files) + (values.get("git_ref") is not None) + values["live"] > 1:
        raise BadFlag("--from, --from-git and --live each say what exists now. Give one.")
    if [*files, *old_files].count("-") > 1:
        raise BadFlag("standard input can be read only once.")
    gc.set_threshold(100_000)  # nearly all that a plan makes lives to its end
    atexit.register(gc.freeze)  # or Python would search it all for garbage as it exits


def get_results(context: click.Context, manifests: "Manifests", old: "Manifests | None" = None) -> "Results":
    """Makes the plan that the options ask for: of the real cluster with --live, and else in the sandbox."""
    values: dict[str, Any] = context.params
    with showing_progress("Planning") as progress, reaching_out():
        if values["live"]:
            from controller.commands.cluster import connect_cluster
            from pkg.tools.plan.live import connect_aws, plan_in_cluster

            cluster = connect_cluster(context)
            return plan_in_cluster(cluster, connect_aws(cluster), manifests, progress, quotas=values.get("quotas"))
        try:
            # The sandbox needs only moto's protocols. The rest, with boto3 and requests, takes a tenth of a small plan.
            defer_start("moto")
            defer_start("moto.core")
            from controller.daemon.pipeline import Pipeline
            from pkg.tools.plan.sandboxed import plan_in_sandbox
        except ModuleNotFoundError as error:
            if not (error.name or "").startswith("moto"):
                raise
            remedy = "From a checkout: pipx install '.[plan]', or uv tool install '.[plan]'"
            raise BadFlag(f"planning without --live needs moto, which is in the extra `plan`. {remedy}.") from None
        settings = settings_from(values | {"cluster_name": values["cluster_name"] or "demo"})
        results = plan_in_sandbox(Pipeline, settings, manifests, old, progress, quotas=values.get("quotas"))
        if old is None:
            return results
        from pkg.tools.nginx.by_hand import with_moves_from_nginx

        return with_moves_from_nginx(results, old)
