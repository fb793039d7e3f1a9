"""Hands a launch to the program's template, passes signals on, and ends as the program does."""

import _signal as signal  # The usual names would double the time that this takes to start.
import _socket as socket
import marshal
import posix
import sys


def can_hand_over():
    """Not a terminal, a closed stream, a sandbox, or a variable that acts only as Python starts."""
    if b"JAVA_TOOL_OPTIONS" in posix.environ:
        return False
    try:
        for stream in range(3):
            posix.fstat(stream)
    except OSError:
        return False
    return not any(map(posix.isatty, range(3))) and b"PYTHONPATH" not in posix.environ


def main(folder, python, module):
    name, *arguments = sys.argv
    usual_way = [python, *arguments]
    if module:
        usual_way.insert(1, f"{python.rpartition('/')[0]}/{name.rpartition('/')[2]}")
    elif arguments[:2] == ["-P", "-m"]:
        _, _, module, *arguments = arguments
    if not (module and posix.access(f"{folder}/{module}", posix.F_OK) and can_hand_over()):
        posix.execv(python, usual_way)

    passed_on = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
    signal.pthread_sigmask(signal.SIG_BLOCK, passed_on)
    link = socket.socket(socket.AF_UNIX)
    link.connect(f"{folder}/{module}")
    streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
    link.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, streams)])
    launch = [name, *arguments], posix.environ, posix.getcwd(), posix.umask(0), posix.getpid()
    link.sendall(marshal.dumps(launch))
    for stream in range(3):
        posix.close(stream)

    with open(link.fileno(), "rb") as answers:  # noqa: PTH123
        pid = int(answers.readline())
        for number in passed_on:
            signal.signal(number, lambda number, _: posix.kill(pid, number))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, passed_on)
        code = int(answers.readline())
        if code < 0:
            if -code != signal.SIGKILL:
                signal.signal(-code, signal.SIG_DFL)
            posix.kill(posix.getpid(), -code)
        posix._exit(code)
