"""The option `--quota`, of `plan` and `migrate`."""

import click


def _parse(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> object:
    if not texts:
        return {}
    from pkg.tools.plan.quotas import parse_quotas

    try:
        return parse_quotas(texts)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from None


quota_option = click.option(
    "--quota",
    "quotas",
    multiple=True,
    metavar="NAME=N",
    callback=_parse,
    help="A quota that AWS has raised: rules, listeners, certificates, target-groups or security-group-rules.",
)
