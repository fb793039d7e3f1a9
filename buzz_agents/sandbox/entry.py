"""The first program in a bubblewrap sandbox. It hands out sockets, and becomes the command.

A socket stays in the network namespace that made it. So the harness can listen and connect on the
sandbox's loopback with these, and no process inside has to copy the traffic. It runs with
`python -IS`, and imports little, since every start waits for it.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix  # Not `os`, which takes a third of this start to import.
import resource
import sys

FAMILIES = {b"4": _socket.AF_INET, b"6": _socket.AF_INET6}
GO = b"g"


def _serve(control: _socket.socket) -> bytes:
    """Return the first request that is not for a socket."""
    while (request := control.recv(1)) in FAMILIES:
        try:
            made = _socket.socket(FAMILIES[request])
        except OSError:
            control.send(b"-")
            continue
        descriptor = made.fileno().to_bytes(4, sys.byteorder)
        control.sendmsg([b"+"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
        made.close()
    return request


def _start_companion(command: tuple[str, ...]) -> None:
    if (child := posix.fork()) == 0:
        try:
            if posix.fork() == 0:
                nothing = posix.open("/dev/null", posix.O_RDWR)
                for stream in range(3):
                    posix.dup2(nothing, stream)
                posix.execv(command[0], command)
        finally:
            posix._exit(0)
    posix.waitpid(child, 0)


def _main(descriptor: str, most_tasks: str, count: str, *words: str) -> None:
    """The first `count` words are the companion. Each command starts with its program's path."""
    companion, command = words[: int(count)], words[int(count) :]
    control = _socket.socket(fileno=int(descriptor))
    if _serve(control) != GO:
        return
    if (child := posix.fork()) == 0:
        if posix.fork() == 0:  # Twice, so that the command has no child that it did not start.
            posix.closerange(0, 3)
            # A model that ends its server by name, as `python`, would end this too.
            _signal.signal(_signal.SIGTERM, _signal.SIG_IGN)
            _serve(control)
        posix._exit(0)
    posix.waitpid(child, 0)
    control.close()
    soft, _ = resource.getrlimit(resource.RLIMIT_NPROC)
    if (most := int(most_tasks)) and not 0 <= soft <= most:
        resource.setrlimit(resource.RLIMIT_NPROC, (most, most))
    if companion:
        _start_companion(companion)
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores them, which is inherited.
        _signal.signal(number, _signal.SIG_DFL)
    try:
        posix.execv(command[0], command)
    except OSError as error:
        remedy = "Check that it is installed, and that its interpreter is on PATH."
        print(f"buzz-sandbox: {error.strerror}. {remedy}", file=sys.stderr)
        sys.exit(127)


if __name__ == "__main__":
    _main(*sys.argv[1:])
