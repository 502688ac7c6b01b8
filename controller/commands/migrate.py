"""`lbc migrate`, which is also installed as `lbc-migrate`. Its flags are those of upstream's tool of that name."""

import contextlib
import gc
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from controller.commands.flag_parsing import FlagCommand, settings_from, with_flags
from controller.commands.flag_syntax import BOOLEAN, LIST, PORT, TEXT, one_of
from controller.commands.flags import SETTINGS_FLAGS, Flag
from controller.commands.inputs import reaching_out, read_files, reading_options
from controller.commands.quota_option import quota_option
from pkg.k8s.names import is_dns_label
from pkg.model.problems import Problem
from pkg.model.settings import Settings
from pkg.tools.plan.text import problem_lines
from pkg.tools.terminal import printable

if TYPE_CHECKING:
    from pkg.tools.manifests.reading import Manifests

_DIFFERENCES = 3
_FLAGS = (
    Flag("from-nginx", BOOLEAN, "false", "Turn ingress-nginx's Ingresses into Ingresses for ALBs."),
    Flag("input-dir", TEXT, "", "A folder of manifests. Its subfolders are not read."),
    Flag("from-cluster", BOOLEAN, "false", "Read the cluster, and take the flags of the controller that runs there."),
    Flag("kubeconfig", TEXT, "", "With `--from-cluster`."),
    Flag("namespaces", LIST, "", "With `--from-cluster`."),
    Flag("all-namespaces", BOOLEAN, "false", "With `--from-cluster`."),
    Flag("ingress-name", TEXT, "", "With one namespace: only this Ingress, and the rest of its group there."),
    Flag("output-dir", TEXT, "./gateway-output", "Where the files go. With `--from-nginx`: `./alb-output`."),
    Flag("output-format", one_of("yaml", "json"), "yaml", "Of the files."),
    Flag("split", TEXT, "", "`namespace` gives each namespace a folder."),
    Flag("dry-run", BOOLEAN, "true", "Mark the Gateways, so that the controller makes nothing for them yet."),
    Flag("accept-differences", BOOLEAN, "false", "Exit with 0 even if a request or setting differs."),
    Flag("console", BOOLEAN, "false", "There is no console: the report takes its place."),
    Flag("port", PORT, "8080", "Of upstream's console. It has no use here."),
)


@click.command("migrate", cls=FlagCommand)
@click.option("-f", "--file", "files", multiple=True, help="Files or folders, with commas between them.")
@reading_options
@quota_option
@with_flags(_FLAGS)
@with_flags(SETTINGS_FLAGS, hidden=True)
@click.pass_context
def command(context: click.Context, /, **values: Any) -> None:
    """Turn Ingresses into Gateway API objects, and list every request and setting that would differ.

    With --from-nginx, it turns ingress-nginx's Ingresses into Ingresses for ALBs instead.

    It exits with 3 on a difference. AWS is not called. The controller's flags that shape what is built are taken too.

    \b
    Examples:
      lbc migrate -f deploy/ --default-target-type=ip
      lbc migrate --from-cluster --namespaces shop --split=namespace
      lbc migrate --from-nginx --from-cluster --all-namespaces
    """
    if wrong := _wrong_combination(context):
        raise click.ClickException(f"{wrong}.")  # exits with 1, as upstream's tool does
    manifests, settings = _from_cluster(context) if values["from_cluster"] else _from_files(values)
    only = f"{values['namespaces'][0]}/{values['ingress_name']}" if values["ingress_name"] else ""
    if only and all(str(ref) != f"Ingress {only}" for ref in manifests.objects):
        raise click.ClickException(printable(f"there is no Ingress {only}."))
    migrate = _from_nginx if values["from_nginx"] else _to_gateways
    if migrate(context, manifests, settings, only) and not values["accept_differences"]:
        _say(["", "Mend the differences above, or pass --accept-differences."])
        context.exit(_DIFFERENCES)


def _to_gateways(context: click.Context, manifests: "Manifests", settings: Settings, only: str) -> bool:
    """Writes the files and the report, and returns whether anything differs."""
    from pkg.tools.migrate.migration import Migration
    from pkg.tools.migrate.output import cut_over_lines, difference_lines, write_files

    values = context.params
    migration = Migration(manifests, settings, dry_run=values["dry_run"], quotas=values["quotas"], only=only)
    _report_problems(manifests, migration.problems)
    if not migration.stacks:
        _say(["There is no Ingress of this controller's to migrate."])
        return False
    folder = Path(values["output_dir"])
    with _writing():
        files = write_files(migration.objects, folder, values["output_format"], by_namespace=bool(values["split"]))
    _say(line for stack in migration.stacks for line in difference_lines(stack))
    _say(["", *(printable(f"Wrote {file}") for file in files), "", *cut_over_lines(folder, dry_run=values["dry_run"])])
    return any(stack.differences for stack in migration.stacks)


def _from_nginx(context: click.Context, manifests: "Manifests", settings: Settings, only: str) -> bool:
    """Does the same for a move from ingress-nginx."""
    from pkg.tools.nginx.cut_over import cut_over_lines
    from pkg.tools.nginx.migration import Choice, NginxMigration
    from pkg.tools.nginx.output import stale_files, write_ingresses, write_tests
    from pkg.tools.nginx.report import has_differences, report_lines

    values = context.params
    gc.set_threshold(100_000)  # nearly all that it makes lives to its end
    migration = NginxMigration(manifests, settings, Choice(values["namespaces"], only), values["quotas"])
    _report_problems(manifests, migration.problems)
    if not migration.outcomes:
        _say(["There is no Ingress of ingress-nginx's to migrate."])
        return False
    is_named = context.get_parameter_source("output_dir") is not ParameterSource.DEFAULT
    folder = Path(values["output_dir"] if is_named else "alb-output")
    extension, by_namespace = values["output_format"], bool(values["split"])
    with _writing():
        if stale := stale_files(migration.objects, folder, extension, by_namespace=by_namespace):
            wrong = f"{stale[0]} has older copies of these Ingresses, which could be applied in their place"
            raise click.ClickException(printable(f"{wrong}. Remove it, or give another --output-dir."))
        files = write_ingresses(migration.objects, folder, extension, by_namespace=by_namespace)
        tests = write_tests(migration.tests, folder)
    _say([*report_lines(migration), "", *(printable(f"Wrote {file}") for file in (*files, *tests)), ""])
    _say(cut_over_lines(folder, tests, imports_secrets=settings.import_tls_secrets))
    return has_differences(migration)


def _report_problems(manifests: "Manifests", problems: Iterable[Problem]) -> None:
    from pkg.tools.plan.document import problem_entry

    findings = [*manifests.findings, *map(manifests.locate, problems)]
    _say(problem_lines(list(map(problem_entry, findings))))
    if any(finding.problem.blocking for finding in findings):
        raise click.ClickException("nothing is written until those errors are mended.")


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise click.ClickException(f"--output-dir: {error}.") from None


def _say(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(line, err=True)


def _wrong_combination(context: click.Context) -> str | None:
    """Says what is wrong with the flags, if they do not go together."""
    values = context.params
    if values["console"] or context.get_parameter_source("port") is not ParameterSource.DEFAULT:
        return "there is no console. Run this without --console and --port: its report lists all that differs"
    if values["from_cluster"] == bool(values["files"] or values["input_dir"]):
        return "give -f or --input-dir, or else --from-cluster"
    has_cluster_flags = any(values[name] for name in ("kubeconfig", "namespaces", "all_namespaces", "ingress_name"))
    if has_cluster_flags and not values["from_cluster"]:
        return "the flags about a cluster need --from-cluster"
    if values["from_cluster"] and bool(values["namespaces"]) == values["all_namespaces"]:
        return "give --namespaces or --all-namespaces"
    if not all(map(is_dns_label, values["namespaces"])):
        return "--namespaces has a name that no namespace can have"
    if values["ingress_name"] and len(values["namespaces"]) != 1:
        return "--ingress-name needs exactly one namespace"
    if values["split"] not in ("", "namespace"):
        return "--split can only be `namespace`"
    return None


def _settings(values: dict[str, Any]) -> Settings:
    """Returns the controller's settings with Gateways switched on, as they must be after the migration."""
    feature_gates = values["feature_gates"] | {"ALBGatewayAPI": True}
    return settings_from(values | {"cluster_name": values["cluster_name"] or "demo", "feature_gates": feature_gates})


def _from_files(values: dict[str, Any]) -> tuple["Manifests", Settings]:
    from pkg.tools.manifests.documents import manifest_files_in

    names = [name for listed in values["files"] for name in listed.split(",")]
    if folder := values["input_dir"]:
        if not Path(folder).is_dir():
            raise click.ClickException(printable(f"--input-dir: {folder} is no folder."))
        names += manifest_files_in(Path(folder))
    return read_files(names, values), _settings(values)


def _from_cluster(context: click.Context) -> tuple["Manifests", Settings]:
    from controller.commands.cluster import flags_in_force
    from pkg.k8s.client import Client
    from pkg.tools.migrate.cluster import read_cluster
    from pkg.tools.nginx.cluster import read_with_nginx
    from pkg.tools.plan.live import find_deployment

    with reaching_out():
        client = Client(context.params["kubeconfig"], read_only=True)
        flags = flags_in_force(context, find_deployment(client))
        if context.params["from_nginx"]:
            return read_with_nginx(client), _settings(flags)
        return read_cluster(client, context.params["namespaces"]), _settings(flags)
