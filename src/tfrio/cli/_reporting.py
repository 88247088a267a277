"""The library's errors and warnings, printed as single lines that name flags, not arguments."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from typing import Any

import click

from tfrio._hints import Hinted
from tfrio._warnings import printable
from tfrio.cli._terminal import remark
from tfrio.errors import CorruptError, Error


class ReportingGroup(click.Group):
    """Runs a subcommand so that a bad input ends in one sentence and exit code 1."""

    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows click would expand a glob itself, and the manifest would be taken for data.
        return super().main(*args, **{**options, "windows_expand_args": False})

    def invoke(self, ctx: click.Context) -> Any:
        def flags() -> dict[str, str]:
            return flags_of(self.commands.get(ctx.invoked_subcommand or "", self))

        def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
            text = message.args[0] if isinstance(message, Warning) and message.args else message
            remark(f"Warning: {with_flags(text, flags())}")

        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = show_warning
            try:
                return super().invoke(ctx)
            except click.ClickException as error:
                error.message = printable(error.message)  # type: ignore[misc]
                raise
            except (Error, OSError, ImportError, MemoryError) as error:
                raise click.ClickException(printable(_sentence(error, flags()))) from error


def flags_of(command: click.Command) -> dict[str, str]:
    """A command's flags, by the names of the Python arguments that they stand for."""
    return {str(p.name): p.opts[-1] for p in command.params if isinstance(p, click.Option)}


def with_flags(message: object, flags: Mapping[str, str]) -> str:
    """The text of a message. If it advises an option, the option is spelt as its flag."""
    return message.for_command(flags) if isinstance(message, Hinted) else str(message)


def _sentence(error: Exception, flags: Mapping[str, str]) -> str:
    if isinstance(error, OSError) and error.strerror:
        path = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        return path + with_flags(error.strerror, flags)
    if len(error.args) != 1:
        return str(error) or type(error).__name__
    message = error.args[0]
    text = with_flags(message, flags)
    if isinstance(error, CorruptError) and "on_error" in flags and not isinstance(message, Hinted):
        text += f"; {flags['on_error']} reads the rest"
    error.args = (text,)  # a tfrio.Error puts its file, record and feature before this
    return str(error)
