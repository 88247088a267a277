"""The library's errors and warnings, as single lines that speak of flags, not of arguments."""

from __future__ import annotations

import os
import re
import warnings
from typing import Any

import click

from tfrio._messages import printable
from tfrio.cli._terminal import remark
from tfrio.errors import CorruptError, Error

# Advice for Python callers, and what it is at the command line. `name=` is `--name` by itself.
_ADVICE = {
    "manifest=False": "--no-manifest",
    'on_error="skip"': "--skip-damaged",
    "records() gives the raw bytes": "`tfrio inspect` says what it looks like",
    "a function given as on_error is handed each": "`tfrio verify` lists damage to the files",
    "past max_record_bytes=": "past --max-record-bytes ",
    "choose one with split=, or read them all by a glob": "use a glob, as in 'FOLDER/*-train.*'",
    "iterate by example, or leave": "leave",
}


class ReportingGroup(click.Group):
    """Runs a subcommand so that a bad input ends in one sentence and exit code 1."""

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: remark(
                f"Warning: {self._with_flags(ctx, str(message))}"
            )
            try:
                return super().invoke(ctx)
            except click.exceptions.NoArgsIsHelpError:
                raise
            except click.ClickException as error:
                error.message = printable(error.message)  # type: ignore[misc]
                raise
            except (Error, OSError, ImportError, MemoryError) as error:
                raise click.ClickException(printable(self._sentence(ctx, error))) from error

    def _sentence(self, ctx: click.Context, error: Exception) -> str:
        if isinstance(error, Error):
            cause = self._with_flags(ctx, str(error.args[0]))
            is_skippable = isinstance(error, CorruptError) and "--skip-damaged" in self._flags(ctx)
            advice = "; --skip-damaged reads the rest" if is_skippable and "--" not in cause else ""
            error.args = (cause + advice,)
        elif isinstance(error, OSError) and error.strerror:
            path = f"{os.fsdecode(error.filename)}: " if error.filename else ""
            return path + error.strerror
        return str(error) or type(error).__name__

    def _flags(self, ctx: click.Context) -> set[str]:
        command = self.commands.get(ctx.invoked_subcommand or "", self)
        return {flag for parameter in command.params for flag in parameter.opts}

    def _with_flags(self, ctx: click.Context, text: str) -> str:
        def as_flag(argument: re.Match[str]) -> str:
            flag = "--" + argument[1].replace("_", "-")
            return flag if flag in self._flags(ctx) else argument[0]

        return re.sub(r"(?<!\S)([a-z_]+)=(?=[ ,;]|$)", as_flag, reworded(text))


def reworded(text: str) -> str:
    """A message of the library's, with its advice put for the command line."""
    for python, shell in _ADVICE.items():
        text = text.replace(python, shell)
    return text
