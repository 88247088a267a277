"""Messages that name an option, so that Python and the command can each spell it their own way.

    raise UsageError(hinted("a.csv exists", "pass {} to replace it", "overwrite=True"))

In Python that reads "a.csv exists; pass overwrite=True to replace it". The command prints "a.csv
exists; pass --overwrite to replace it", or only "a.csv exists" if it has no such flag.

The result is a `str`, so it can be the message of any exception or warning.
"""

from __future__ import annotations

from collections.abc import Mapping


class Hinted(str):
    """A message, with the parts that it was made from. See `hinted`."""

    cause: str
    advice: str
    options: tuple[str, ...]
    command: str | None

    def for_command(self, flags: Mapping[str, str]) -> str:
        """The message for a command, whose `flags` map argument names to flags."""
        names = [option.partition("=")[0] for option in self.options]
        if self.command is not None:
            return f"{self.cause}; {self.command}" if self.command else self.cause
        if not all(name in flags for name in names):
            return self.cause
        return f"{self.cause}; {self.advice.format(*(flags[name] for name in names))}"


def hinted(cause: str, advice: str, *options: str, command: str | None = None) -> Hinted:
    """The message "cause; advice".

    Args:
        advice: What to do, with `{}` for each option. Keep users' text out of it.
        options: As a Python caller writes them, such as "overwrite=True" or "decimal=".
        command: Other advice for the command line, where flags do not say it. "" gives none.
    """
    message = Hinted(f"{cause}; {advice.format(*options)}")
    message.cause, message.advice, message.options = cause, advice, options
    message.command = command
    return message


def with_prefix(prefix: str, message: str) -> str:
    """`prefix + message`, which keeps the message's hint if it has one."""
    if not isinstance(message, Hinted):
        return prefix + message
    return hinted(prefix + message.cause, message.advice, *message.options, command=message.command)
