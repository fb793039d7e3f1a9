"""Imports one program when it is first wanted, and forks for each stand-in that calls."""

import atexit
import gc
import importlib
import marshal
import os
import pkgutil
import runpy
import select
import signal
import socket
import sys
import threading
import traceback
from pathlib import Path


def import_all(module, late_imports):
    gc.disable()
    for name in (module, *late_imports):
        package = importlib.import_module(name)
        if name.startswith(("buzz_", "relay")):
            for each in pkgutil.walk_packages(getattr(package, "__path__", []), f"{name}."):
                if not each.name.endswith("__main__"):
                    importlib.import_module(each.name)
    if not hasattr(sys.modules[module], "__path__"):
        del sys.modules[module]  # It is run anew, as __main__.
    gc.freeze()
    gc.enable()


def serve(folder, listener, module):
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    running = {}  # For each stand-in's link: its program, and the note that names it.
    while True:
        ready, _, _ = select.select([sys.stdin, listener, woken, *running], [], [])
        if woken in ready:
            woken.recv(4096)
        for link, (pid, note) in list(running.items()):
            is_abandoned = link in ready or sys.stdin in ready
            if is_abandoned:
                os.kill(pid, signal.SIGKILL)
            ended, status = os.waitpid(pid, 0 if is_abandoned else os.WNOHANG)
            if ended:
                del running[link]
                note.unlink(missing_ok=True)
                tell(link, os.waitstatus_to_exitcode(status))
                link.close()
        if sys.stdin in ready:
            return
        if listener in ready:
            link, _ = listener.accept()
            launch(folder, module, link, running, [listener, woken, waker, link, *running])


def launch(folder, module, link, running, sockets):
    _, streams, _, _ = socket.recv_fds(link, 1, 3)
    try:
        with link.makefile("rb") as request:
            *how, stand_in = marshal.load(request)
        note = folder / f"{stand_in}.pid"
        if (pid := os.fork()) == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for each in sockets:
                each.close()
            note.write_text(str(os.getpid()))
            take_over(streams, *how)
            os._exit(run(module))
        running[link] = pid, note
        tell(link, pid)
    except EOFError:  # The stand-in was killed.
        link.close()
    for stream in streams:
        os.close(stream)


def tell(link, number):
    try:
        link.sendall(b"%d\n" % number)
    except OSError:
        return


def take_over(streams, arguments, variables, folder, umask):
    os.setsid()
    os.chdir(folder)
    os.umask(umask)
    os.environb.clear()
    os.environb.update(variables)
    sys.argv[:] = arguments
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    # The old ones remember what sort of file they were opened on.
    sys.stdin = os.fdopen(0, "r", encoding="utf-8", errors="surrogateescape", closefd=False)
    sys.stdout = os.fdopen(1, "w", encoding="utf-8", errors="surrogateescape", closefd=False)
    sys.stderr = os.fdopen(2, "w", 1, encoding="utf-8", errors="backslashreplace", closefd=False)


def run(module):
    """End as Python would, but without taking every module apart."""
    code = 0
    try:
        runpy.run_module(module, run_name="__main__")
    except SystemExit as ending:
        code = ending.code or 0
        if not isinstance(code, int):
            print(code, file=sys.stderr)
            code = 1
    except BaseException:
        traceback.print_exc()
        code = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    try:
        sys.stdout.closed or sys.stdout.flush()
    except OSError:
        code = 120
    return code


def main(folder, descriptor, module, *late_imports):
    listener = socket.socket(fileno=int(descriptor))
    if sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        sys.executable = str(Path(folder, Path(sys.executable).name))
        import_all(module, late_imports)
        serve(Path(folder), listener, module)


if __name__ == "__main__":
    main(*sys.argv[1:])
