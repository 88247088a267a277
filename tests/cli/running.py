"""Ways to run the command."""

import contextlib
import os
import subprocess
import sys

from click.testing import CliRunner

from tfrio.cli import main

PROGRAM = [sys.executable, "-m", "tfrio"]


def run(*arguments, stdin=None, code=0):
    """In this process. An exception that would be a traceback fails the test."""
    result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
    assert code is None or result.exit_code == code, result.output
    return result


def refusal(*arguments):
    """The one line with which the command fails."""
    result = run(*arguments, code=1)
    [line] = result.stderr.splitlines()
    assert line.startswith("Error: ")
    return line


def on_terminal(stream, *arguments):
    """In a process whose `stream` is a terminal: the process, and what the terminal was sent."""
    import pty
    import termios

    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 100))
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: device}
    done = subprocess.run([*PROGRAM, *map(str, arguments)], **streams)
    os.close(device)
    shown = b""
    with contextlib.suppress(OSError):  # Linux's way to say that the other end has closed
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    return done, shown.decode()
