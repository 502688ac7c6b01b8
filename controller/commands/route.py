"""`lbc route`."""

import json
from typing import TYPE_CHECKING, Any

import click

from controller.commands.flag_parsing import BadFlag, FlagCommand
from controller.commands.inputs import (
    FILE,
    check_sources,
    cluster_options,
    echo_lines,
    get_results,
    output_option,
    reaching_out,
    read_files,
    source_options,
)
from pkg.k8s.meta import Json
from pkg.tools.plan.text import problem_lines
from pkg.tools.terminal import printable, styled

if TYPE_CHECKING:
    from pkg.tools.plan.routing import Router

_FOR_ONE_REQUEST = "url", "headers", "source_ip", "via", "expect"


@click.command("route", cls=FlagCommand)
@click.argument("url", required=False)
@source_options
@click.option("-X", "--method", default="GET", show_default=True)
@click.option("-H", "--header", "headers", multiple=True, help="As 'Name: value'.")
@click.option("--source-ip", help="The client's address.")
@click.option("--via", help="Only this Ingress, group, Service, Gateway or load balancer.")
@click.option(
    "--expect",
    help="Exit with 1 unless it ends at this [namespace/]service[:port], status, redirect URL, or `refused`.",
)
@click.option("--tests", type=FILE, help="In place of URL: a YAML list of requests and expected answers.")
@output_option("json", "junit")
@cluster_options
@click.pass_context
def command(click_context: click.Context, /, **values: Any) -> None:
    """Show where a request would go. No request is sent.

    \b
    Examples:
      lbc route http://shop.example.com/api/cart -f config/samples/
      lbc route https://shop.example.com/ -H 'X-Canary: 1' -f deploy/ --expect shop/next
      lbc route https://shop.example.com/admin --source-ip 192.0.2.1 --live
      lbc route --tests routes.yaml -f deploy/ -o junit
    """
    if values["tests"] and (any(values[name] for name in _FOR_ONE_REQUEST) or values["method"] != "GET"):
        raise BadFlag("with --tests, each request is described in the file. Give no URL, and no flag about one.")
    if not values["tests"] and (not values["url"] or values["output"] == "junit"):
        raise BadFlag("give a URL, or --tests FILE. Only the latter has -o junit.")
    is_ok = _run_tests(click_context) if values["tests"] else _follow_one(click_context)
    click_context.exit(0 if is_ok else 1)


def _router(click_context: click.Context) -> tuple["Router", list[Json]]:
    """Plans, and returns a router over the result, and the errors in the files."""
    values = click_context.params
    check_sources(values)
    results = get_results(click_context, read_files(values["files"], values))
    from pkg.tools.plan.document import problem_entry
    from pkg.tools.plan.routing import Router

    errors = results.errors_in_files()
    with reaching_out():
        return Router(results, as_deployed=not values["files"]), list(map(problem_entry, errors))


def _follow_one(click_context: click.Context) -> bool:
    from pkg.tools.plan.document import VERSION
    from pkg.tools.plan.routing import answer_lines, is_met, parse_header, parse_request

    values, expect = click_context.params, click_context.params["expect"]
    try:
        headers = [parse_header(header) for header in values["headers"]]
        request = parse_request(values["url"], values["method"], headers, values["source_ip"])
    except ValueError as error:
        raise BadFlag(f"{error}.") from None
    router, errors = _router(click_context)
    answers = router.answers(request, values["via"])
    met = is_met(answers, expect) if expect else bool(answers)
    is_ok = met and not errors
    if values["output"] == "json":
        echo_lines([json.dumps({"version": VERSION, "answers": answers, "problems": errors, "ok": is_ok}, indent=2)])
        return is_ok
    lines = [*answer_lines(request, answers), *problem_lines(errors)]
    if expect:
        lines.append(styled(f"{'As expected' if met else 'Expected'}: {expect}", "green" if met else "red"))
    echo_lines(lines)
    return is_ok


def _run_tests(click_context: click.Context) -> bool:
    from pkg.tools.manifests.documents import Unreadable
    from pkg.tools.plan.document import VERSION
    from pkg.tools.plan.route_tests import junit_report, read_tests, result_lines, run_test

    file, output = click_context.params["tests"], click_context.params["output"]
    try:
        tests = read_tests(file)
    except Unreadable as error:
        raise BadFlag(printable(f"{file}:{error.line}: {error.wrong}. {error.remedy}.")) from None
    router, errors = _router(click_context)
    results = [run_test(test, router) for test in tests]
    is_ok = all(result["ok"] for result in results) and not errors
    if output == "json":
        echo_lines([json.dumps({"version": VERSION, "tests": results, "problems": errors, "ok": is_ok}, indent=2)])
    elif output == "junit":
        echo_lines([junit_report(file, results, errors)])
    else:
        echo_lines([*problem_lines(errors), *result_lines(results)])
    return is_ok
