"""The `lbc` command. A subcommand is imported only when it is run, so `lbc --help` answers at once."""

import importlib
import os

import click

_COMMANDS = {
    "plan": "Show what manifests would make or change in AWS.",
    "route": "Show where a request would go.",
    "list": "List the load balancers that any cluster's controller has made.",
    "history": "Show what has changed, and who did it.",
    "explain": "Follow a URL, an address or an object to its targets, and name the first broken link.",
    "doctor": "Check the cluster and the account.",
    "adopt": "Plan to hand an existing load balancer to an Ingress or Service.",
    "migrate": "Turn Ingresses into Gateway API objects, and list what would differ.",
    "run": "Run the controller.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"controller.commands.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


@click.group("lbc", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="lbc", message="%(package)s %(version)s")
def main() -> None:
    """Manages AWS Application and Network Load Balancers for Kubernetes.

    \b
    Examples:
      lbc plan -f config/samples/
      lbc explain https://shop.example.com/cart
      lbc run --cluster-name=prod
      eval "$(_LBC_COMPLETE=bash_source lbc)"   # or zsh_source, fish_source
    """
    if os.environ.get("NO_COLOR"):
        click.get_current_context().color = False
