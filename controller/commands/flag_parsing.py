"""Turns declared flags into click options, and their values into Settings."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from controller.commands.flag_syntax import BOOLEAN, FEATURE_GATE_PAIRS, LIST, PAIRS, RATES
from controller.commands.flags import SETTINGS_FLAGS, Flag
from pkg.model.settings import Settings
from pkg.model.stack import LEGACY_CLUSTER_TAG, TRACKING_TAGS

Callback = Callable[..., Any]


class BadFlag(click.ClickException):
    """A wrong flag. It is shown as one line, without the usage text."""

    exit_code = 2


class _Option(click.Option):
    def __init__(self, declarations: list[str], flag: Flag, hidden: bool) -> None:
        self.flag = flag
        notes = [flag.help] if flag.implemented else ["Ignored.", flag.help]
        if flag.default:
            notes.append(f"[default: {flag.default}]")
        super().__init__(
            declarations,
            multiple=True,
            hidden=hidden,
            metavar="[=BOOLEAN]" if flag.syntax is BOOLEAN else f"<{flag.syntax.name}>",
            help=" ".join(notes),
            envvar=flag.variable,
            show_envvar=flag.ours,
            callback=lambda context, option, texts: self._read(texts),
        )

    def _read(self, texts: tuple[str, ...]) -> Any:
        syntax = self.flag.syntax
        if texts:
            return functools.reduce(syntax.merge, map(self._parse, texts))
        if not self.flag.implemented:
            return None
        if syntax in (PAIRS, FEATURE_GATE_PAIRS, RATES):
            return {}
        return () if syntax is LIST else syntax.parse(self.flag.default)

    def _parse(self, text: str) -> Any:
        try:
            return self.flag.syntax.parse(text)
        except ValueError as error:
            raise BadFlag(f"--{self.flag.name}={text}: {error}.") from None


class FlagCommand(click.Command):
    """A command whose boolean flags work as Go's do: alone they mean true, and a value must follow `=`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [option for option in self.params if isinstance(option, _Option)]
        booleans = {f"--{option.flag.name}" for option in options if option.flag.syntax is BOOLEAN}
        try:
            return super().parse_args(ctx, [f"{arg}=true" if arg in booleans else arg for arg in args])
        except click.UsageError as error:
            raise BadFlag(error.format_message()) from None


def with_flags(flags: Sequence[Flag], hidden: bool = False) -> Callable[[Callback], Callback]:
    """Gives the command one keyword argument per flag."""

    def decorate(function: Callback) -> Callback:
        for flag in reversed(flags):
            unlisted = hidden and flag.name not in ("cluster-name", "aws-vpc-id")
            function = click.option(f"--{flag.name}", cls=_Option, flag=flag, hidden=unlisted)(function)
        return function

    return decorate


def settings_from(values: Mapping[str, Any]) -> Settings:
    settings = Settings(**{flag.field: values[flag.field] for flag in SETTINGS_FLAGS})
    tags, external = set(settings.default_tags), set(settings.external_managed_tags)
    if not settings.cluster_name:
        raise BadFlag("--cluster-name is required.")
    for name, keys in (("default-tags", tags), ("external-managed-tags", external)):
        if reserved := keys & (TRACKING_TAGS - {LEGACY_CLUSTER_TAG}):
            raise BadFlag(f"--{name}: {min(reserved)} is a tag by which the controller finds its resources.")
    if both := tags & external:
        raise BadFlag(f"{min(both)} is in both --default-tags and --external-managed-tags.")
    if settings.enable_manage_backend_security_group_rules and not settings.enable_backend_security_group:
        raise BadFlag("--enable-manage-backend-security-group-rules needs --enable-backend-security-group.")
    return settings
