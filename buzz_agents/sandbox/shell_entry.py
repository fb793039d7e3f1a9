"""The first program of an owner's shell. It takes its terminal, and becomes the command.

It runs with `python -IS`. The terminal is a new one, made for this command alone.
"""

import fcntl
import os
import signal
import sys
import termios
from contextlib import suppress

_MAY_BE_IGNORED = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGPIPE", "SIGXFSZ", "SIGTSTP")


def _main(*command: str) -> None:
    if os.isatty(0):
        with suppress(PermissionError):  # It leads a session already.
            os.setsid()
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    for name in _MAY_BE_IGNORED:
        signal.signal(signal.Signals[name], signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        remedy = "Check its name, and that it is in the project or on the agent's PATH."
        print(f"Cannot run {command[0]!r}: {error.strerror}. {remedy}", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


if __name__ == "__main__":
    _main(*sys.argv[1:])
