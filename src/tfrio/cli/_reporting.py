"""The library's errors and warnings, as single lines that speak of flags, not of arguments."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Mapping
from typing import Any

import click

from tfrio._hints import Hinted
from tfrio._warnings import printable
from tfrio.cli._terminal import remark
from tfrio.errors import CorruptError, Error

# Advice for Python callers, and what it is at the command line.
_ADVICE = {
    "manifest=False": "--no-manifest",
    "overwrite=True": "--overwrite",
    'on_error="skip"': "--skip-damaged",
    "past max_record_bytes=": "past --max-record-bytes ",
    "no default= and is not optional=True": 'no "default" and is not "optional"',
    "records() gives the raw bytes": "`tfrio inspect` says what it looks like",
    "a function given as on_error is handed each": "`tfrio verify` lists damage to the files",
    "choose one with split=, or read them all by a glob": "use a glob, as in 'FOLDER/*-train.*'",
    "iterate by example, or leave": "leave",
}
_ARGUMENT = re.compile(r"(?<!\S)([a-z_]+)=( or |(?=[ ,;]|$))")


class ReportingGroup(click.Group):
    """Runs a subcommand so that a bad input ends in one sentence and exit code 1."""

    def main(self, *args: Any, **options: Any) -> Any:  # type: ignore[override]
        # On Windows click would expand a glob itself, and the manifest would be taken for data.
        return super().main(*args, **{**options, "windows_expand_args": False})

    def invoke(self, ctx: click.Context) -> Any:
        def flags() -> dict[str, str]:
            return flags_of(self.commands.get(ctx.invoked_subcommand or "", self))

        def show_warning(warning: Warning | str, *_: Any, **__: Any) -> None:
            is_wrapped = isinstance(warning, Warning) and len(warning.args) == 1
            message = warning.args[0] if isinstance(warning, Warning) and is_wrapped else warning
            remark(f"Warning: {with_flags(message, flags())}")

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
    if isinstance(message, Hinted):
        return message.for_command(flags)
    return _reworded(str(message), flags)


def _reworded(text: str, flags: Mapping[str, str]) -> str:
    def as_flag(argument: re.Match[str]) -> str:
        name, alternative = argument.groups()
        return flags[name] + alternative if name in flags else "" if alternative else argument[0]

    for python, shell in _ADVICE.items():
        text = text.replace(python, shell)
    return _ARGUMENT.sub(as_flag, text)


def _sentence(error: Exception, flags: Mapping[str, str]) -> str:
    if isinstance(error, OSError) and error.strerror:
        path = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        return path + with_flags(error.strerror, flags)
    if len(error.args) == 1:
        message = error.args[0]
        text = with_flags(message, flags)
        has_advice = isinstance(message, Hinted) or "--" in text
        if isinstance(error, CorruptError) and "on_error" in flags and not has_advice:
            text += f"; {flags['on_error']} reads the rest"
        if isinstance(error, ImportError):
            return text
        error.args = (text,)
    return str(error) or type(error).__name__
