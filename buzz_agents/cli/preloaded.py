"""Waits in an agent's sandbox with `buzz` loaded, and forks to run each everyday command.

It is inside the sandbox, so it has no key and no right of its own. A caller may be confined
further than that, so it takes only commands that open no file and start no program. They use the
caller's three streams and the signer, whose token the caller has shown.
"""

import fcntl
import gc
import hmac
import importlib
import os
import signal
import socket
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress

import click

from buzz_agents.cli import hand_over, main

COMMANDS = {
    "messages": "send send-diff edit delete vote get thread search",
    "channels": "list get search topic purpose join leave members add-member remove-member",
    "canvas": "get set history restore",
    "reactions": "add remove get",
    "dms": "list open add-member hide",
    "users": "get set-profile presence set-status",
    "feed": "get",
    "mem": "ls get hash set patch rm",
    "notes": "set get ls rm",
    "jobs": "create list get accept report complete fail cancel",
}
_FORMATS = ("json", "compact")
"""A table, like a page of help, depends on the caller's terminal."""
_MAX_REQUEST_BYTES = 2**22


def takes(arguments: Sequence[str]) -> bool:
    match arguments:
        case ["--format", chosen, *rest] if chosen in _FORMATS:
            return takes(rest)
        case [flag, *rest] if flag in [f"--format={each}" for each in _FORMATS]:
            return takes(rest)
        case [group, name, *rest] if name in COMMANDS.get(group, "").split():
            options = main.group_named(group).commands[name].params
            for_files = {
                x for each in options if isinstance(each.type, click.Path) for x in each.opts
            }
            return (for_files | {"-h", "--help"}).isdisjoint(x.partition("=")[0] for x in rest)
    return False


def serve() -> None:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(hand_over.address())
    listener.listen()
    os.chdir("/")
    importlib.import_module("http.client")  # For `SignerLink.call`.
    for group in COMMANDS:
        main.group_named(group)
    gc.freeze()  # Or a child's first collection would copy every page.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        with listener.accept()[0] as link:
            try:
                is_child = os.fork() == 0
            except OSError:  # At the limit on processes. The caller has one already.
                continue
            if is_child:
                try:
                    listener.close()
                    _answer(link)
                finally:
                    os._exit(0)


def _answer(link: socket.socket) -> None:
    size, streams, _, _ = socket.recv_fds(link, 4, 3)
    if len(streams) != 3 or int.from_bytes(size) > _MAX_REQUEST_BYTES:
        return
    password, *words = link.recv(int.from_bytes(size), socket.MSG_WAITALL).split(b"\0")
    arguments = [os.fsdecode(each) for each in words]
    if not (hmac.compare_digest(password, hand_over.password()) and takes(arguments)):
        return
    link.send(hand_over.WILL_RUN)
    if link.recv(1) != hand_over.GO:
        return
    _end_with_caller(link)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin = os.fdopen(0, closefd=False)
    code = _run(arguments)
    os.closerange(0, 3)  # The caller's reader waits for every copy of them.
    link.send(bytes([code]))


def _end_with_caller(link: socket.socket) -> None:
    """The caller sends no more, so only its end raises SIGIO, which ends a process."""
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(link, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(link, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    with suppress(BlockingIOError):
        link.recv(1)
        os._exit(0)  # It had gone already.


def _run(arguments: list[str]) -> int:
    sys.argv[1:] = arguments
    try:
        main.main()
    except SystemExit as ending:
        return int(ending.code or 0)
    except Exception:
        traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    serve()
