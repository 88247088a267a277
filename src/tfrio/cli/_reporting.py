"""The library's errors and warnings, as single lines that speak of flags, not of arguments."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Mapping
from typing import Any

import click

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

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: remark(
                f"Warning: {reworded(str(message), self._flags(ctx))}"
            )
            try:
                return super().invoke(ctx)
            except click.ClickException as error:
                error.message = printable(error.message)  # type: ignore[misc]
                raise
            except (Error, OSError, ImportError, MemoryError) as error:
                raise click.ClickException(printable(_sentence(error, self._flags(ctx)))) from error

    def _flags(self, ctx: click.Context) -> dict[str | None, str]:
        """The subcommand's flags, by the names of the arguments that they give."""
        command = self.commands.get(ctx.invoked_subcommand or "", self)
        return {p.name: p.opts[-1] for p in command.params if isinstance(p, click.Option)}


def reworded(text: str, flags: Mapping[str | None, str]) -> str:
    """A message with its advice put for the command line: `name=` becomes that argument's flag."""

    def as_flag(argument: re.Match[str]) -> str:
        name, alternative = argument.groups()
        return flags[name] + alternative if name in flags else "" if alternative else argument[0]

    for python, shell in _ADVICE.items():
        text = text.replace(python, shell)
    return _ARGUMENT.sub(as_flag, text)


def _sentence(error: Exception, flags: Mapping[str | None, str]) -> str:
    if isinstance(error, Error):
        cause = reworded(str(error.args[0]), flags)
        if isinstance(error, CorruptError) and "on_error" in flags and "--" not in cause:
            cause += f"; {flags['on_error']} reads the rest"
        error.args = (cause,)
    elif isinstance(error, OSError) and error.strerror:
        path = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        return path + reworded(error.strerror, flags)
    return str(error) or type(error).__name__
