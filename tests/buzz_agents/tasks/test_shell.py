"""`buzz tasks shell` and `edit`: the owner's own commands in a task's checkout."""

import fcntl
import os
import signal
import struct
import termios
from pathlib import Path

import pytest

from buzz_core.local.files import agent_folder, home
from buzz_core.protocol.agents.approvals import Scope
from buzz_core.protocol.tasks.controls import TaskControl
from buzz_core.protocol.tasks.records import TaskState
from tests.buzz_agents.sandbox.test_without_one import locked_down  # noqa: F401
from tests.support.programs import program, run, variables_for
from tests.support.project import state_of, until_there
from tests.support.sandboxed import SECRET, sleepers, unique_seconds, web, write
from tests.support.task_servers import ask, ports_of, serving
from tests.support.terminal import on_terminal
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

_ASK = (
    "import socket; s = socket.create_connection(('localhost', 3000)); s.shutdown(1);"
    "print(s.recv(99).decode())"
)


def as_owner(dev, **more):
    own = {"SHELL": "/bin/bash", "PATH": os.defpath, "BUZZ_HOME": str(dev.home or home())}
    return variables_for(dev.owner.identity, dev.owner.relay) | own | more


def shell(dev, root, script, stdin=b"", **variables):
    words = ("tasks", "shell", root.id[:8], "--", "sh", "-c", script)
    return run("buzz", *words, stdin=stdin, **as_owner(dev, **variables))


def in_terminal(dev, root, verb="shell", *words, **variables):
    command = (program("buzz"), "--format=table", "tasks", verb, root.id, *words)
    return on_terminal(*command, **as_owner(dev, **variables))


async def exit_code(terminal):
    await until(lambda: terminal.process.poll() is not None, lambda: f"{terminal.output}")
    return terminal.process.returncode


def is_cooked(terminal):
    wanted = termios.ICANON | termios.ECHO | termios.ISIG
    return termios.tcgetattr(terminal._descriptor)[3] & wanted == wanted


async def begun(dev, script="echo 1 >one"):
    root, _ = await dev.works(script)
    await dev.task_when(root)
    return root


async def test_a_command_runs_on_pipes_and_its_edits_are_saved_and_told(dev, tmp_path):
    dev.home = tmp_path / ("long" * 30)
    write(dev.folder / ".venv/lib/six.py", "six\n")
    before = state_of(dev.folder)
    async with dev.running():
        root = await begun(dev, "echo 1 >one; echo seven >.venv/lib/seven.py")
        script = "pwd; cat one .venv/lib/*; cat >two; echo oops >&2; exit 7"
        done = await shell(dev, root, script, stdin=b"2\n" * 100_000)
        assert (done.code, done.out, done.err) == (7, f"{dev.folder}\n1\nseven\nsix\n", "oops\n")
        task = await dev.task_when(root, file_count=2, added=100_001)
        assert task.changes.undo == "edits between turns"
        assert len((await shell(dev, root, "yes | head -c 20000000")).out) == 20_000_000
        missing = await run("buzz", "tasks", "shell", root.id, "--", "nope", **as_owner(dev))
        assert missing.code == 127 and "Cannot run 'nope'" in missing.complaint
        await dev.works("true", root)
        assert "changed between turns" in dev.prompts[-1] and "two" in dev.prompts[-1]
    assert state_of(dev.folder) == before


async def test_it_has_the_owners_editor_settings_and_no_secret_and_the_agent_has_neither(dev):
    for name in (".bashrc", ".vim/undo/notes", ".emacs.d/secrets.el"):
        write(dev.owners_home / name, f"# {SECRET}\n")
    vimrc = write(dev.owners_home / ".vimrc", "set number\n")
    write(dev.owners_home / ".vim/colors/mine.vim", "hi Normal\n")
    state, key = agent_folder(dev.key, home()), dev.owners_home / ".ssh/id_ed25519"
    async with dev.running():
        root = await begun(dev, "touch one ~/of-the-agent")
        script = (
            f"cat ~/.vimrc ~/.vim/colors/*; echo x >>~/.vimrc; touch ~/of-the-owner; env; ls -A ~;"
            f"grep -Rsh dummy ~ {dev.owners_home}; ls {state}"
        )
        done = await shell(dev, root, script, DEPLOY_TOKEN=SECRET)
        assert done.out.startswith("set number\nhi Normal\n") and "Read-only" in done.err
        hidden = (SECRET, "nsec1", "BUZZ_SIGNER", "BUZZ_AUTH_TAG", "of-the-agent", "shell.sock")
        assert not [word for word in hidden if word in done.out]
        named = await run("buzz", "tasks", "shell", root.id, "--", "cat", key, **as_owner(dev))
        assert "No such file" in named.complaint
        _, printed = await dev.works(f"ls -A ~ {state}; cat {vimrc}", root)
        assert not [x for x in ("of-the-owner", "set number", "shell.sock") if x in printed]
    assert vimrc.read_text() == "set number\n"


async def test_a_terminal_has_job_control_resizing_and_an_exit_code(dev):
    seconds = unique_seconds()
    async with dev.running():
        root = await begun(dev)
        async with in_terminal(dev, root) as terminal:
            await terminal.shows(f"Task {root.id[:8]}, “run sh")
            await terminal.shows("(task/run-sh")
            terminal.write(f"stty size; sleep {seconds}\r")
            await terminal.shows("36 120")
            [sleeper] = await until(lambda: sleepers(seconds))
            inputs = (Path(f"/proc/{x.pid}/fd/0") for x in (sleeper, terminal.process))
            assert not Path.samefile(*inputs)
            terminal.write("\x1a")
            await terminal.shows("Stopped")
            terminal.write("fg\r")
            await until(lambda: sleeper.status() != "stopped")
            terminal.write("\x03")
            await until(lambda: not sleepers(seconds))
            fcntl.ioctl(terminal._descriptor, termios.TIOCSWINSZ, struct.pack("4H", 20, 70, 0, 0))
            terminal.process.send_signal(signal.SIGWINCH)
            terminal.write("until stty size | grep ^20; do sleep 0.1; done\r")
            await terminal.shows("20 70")
            terminal.write(f"setsid sleep {seconds} & exit 3\r")
            assert await exit_code(terminal) == 3 and is_cooked(terminal)
            await until(lambda: not sleepers(seconds))


async def test_the_editor_opens_a_file_and_one_with_a_window_is_explained(dev):
    editor = '#!/bin/sh\ntest -t 0 && echo "$1" >"$2"\n'
    editor = write(dev.owners_home / "tools/my editor", editor, 0o755)
    async with dev.running():
        root = await begun(dev)
        variables = {"VISUAL": "code --wait", "EDITOR": f"'{editor}' mine"}
        async with in_terminal(dev, root, "edit", "+new", **variables) as terminal:
            assert await exit_code(terminal) == 0
        await dev.task_when(root, file_count=2)
        assert "+mine" in await dev.diff_of(root)
        refused = await run("buzz", "tasks", "edit", root.id, **as_owner(dev, VISUAL="code -w"))
        assert "code has a window of its own" in refused.complaint
        piped = await run("buzz", "tasks", "edit", root.id, **as_owner(dev, VISUAL="sh"))
        assert "needs a terminal" in piped.complaint


async def test_the_app_waits_only_after_a_shell_that_did_not_start(dev):
    async with dev.running():
        root = await begun(dev)
        async with in_terminal(dev, root, "shell", "--ignore-code", "--", "false") as terminal:
            assert await exit_code(terminal) == 1
        async with in_terminal(dev, root, "shell", "--ignore-code") as terminal:
            await terminal.shows("(task/run-sh")
            terminal.write("false; exit\r")
            assert await exit_code(terminal) == 0


@pytest.mark.parametrize("how", ["discard", "stop", "kill", "hang up"])
async def test_whatever_ends_it_the_terminal_is_restored_and_no_process_is_left(dev, how):
    seconds = unique_seconds()
    async with dev.running() as harness:
        root = await begun(dev)
        script = f"touch two; trap '' HUP; sleep {seconds}"
        async with in_terminal(dev, root, "shell", "--", "sh", "-c", script) as terminal:
            await until(lambda: sleepers(seconds) and not is_cooked(terminal))
            if how == "discard":
                await dev.control(root, TaskControl.DISCARD)
                await terminal.shows("The task was discarded")
                assert not dev.checkouts()
                assert "was discarded" in (await shell(dev, root, "true")).complaint
            elif how == "kill":
                harness.kill()
                await terminal.shows("The agent has stopped")
                assert "is not running on this" in (await shell(dev, root, "true")).complaint
            elif how == "stop":
                harness.terminate()
                await terminal.shows("The agent is stopping")
                await dev.task_when(root, file_count=2)
            else:
                terminal.process.send_signal(signal.SIGHUP)
                await dev.task_when(root, file_count=2)
            assert await exit_code(terminal) == (129 if how == "hang up" else 4)
            assert is_cooked(terminal)
            await until(lambda: not sleepers(seconds))


async def test_it_reaches_the_agents_server_and_its_own_can_be_forwarded(dev):
    async with dev.running():
        root = await begun(dev, f"touch one; {serving(dev, 3000, 'agent')}")
        await ports_of(dev, root, 3000)
        assert (await shell(dev, root, f'python3 -c "{_ASK}"')).out == "agent 0\n"
        async with in_terminal(dev, root) as terminal:
            await terminal.shows("(task/")
            terminal.write(f"{serving(dev, 4000, 'owner')}\r")
            await ports_of(dev, root, 3000, 4000)
            await dev.control(root, TaskControl.FORWARD, "4000")
            local = (await until(lambda: dev.task(root).latest.forwarded))[4000]
            assert await ask(local, b"hi") == b"owner 2"
            terminal.write("exit\r")
            await ports_of(dev, root, 3000)


async def test_it_is_open_beside_a_turn_and_no_agent_cleans_its_checkout_away(dev, relay):
    rex, go = await dev.colleague(relay, "Rex"), dev.logs / "go"
    async with dev.running(), rex.running():
        started = await dev.start(f"touch {dev.logs}/there; {until_there(go)}")
        await until((dev.logs / "there").exists)
        await dev.task_when(root := started[0], TaskState.WORKING)
        async with in_terminal(dev, root) as terminal:
            await terminal.shows("(task/")
            go.touch()
            await dev.output_of(started)
            await rex.works("true", root)
            await rex.works("true", root)
            terminal.write("echo 2 >two; exit\r")
            assert await exit_code(terminal) == 0
        await dev.task_when(root, file_count=1)


async def test_a_blocked_host_is_explained_and_a_rule_opens_it(dev):
    async with web() as site, dev.running():
        root = await begun(dev)
        fetch = f"curl -s --noproxy '' http://localhost:{site.port}/"
        blocked = await shell(dev, root, fetch)
        assert f"agents permit Scout --host localhost:{site.port}" in blocked.err
        assert not site.requests
        started = await dev.start(fetch, root.id)
        await dev.decide(allow=True, scope=Scope.THREAD)
        await dev.output_of(started)
        assert (await shell(dev, root, fetch)).out == "welcome\n"


async def test_it_runs_unconfined_only_with_the_sandbox_off_and_only_on_its_machine(dev, tmp_path):
    async with dev.running("--sandbox=off", mode="bypass-permissions"):
        root = await begun(dev)
        done = await shell(dev, root, "pwd; env")
        assert done.out.startswith(f"{dev.checkouts()[0].work_folder}\n")
        assert "sandbox is off" in done.err and "PRIVATE_KEY" not in done.out
        elsewhere = await shell(dev, root, "true", BUZZ_HOME=str(tmp_path / "laptop"))
        assert "on Scout's machine" in elsewhere.complaint


@pytest.mark.cold
@pytest.mark.usefixtures("locked_down")
async def test_it_is_refused_where_a_sandbox_is_wanted_and_none_can_start(dev, monkeypatch):
    async with dev.running("--sandbox=container", mode="bypass-permissions"):
        root = await begun(dev)
        monkeypatch.setattr("tests.support.programs.program", program)
        refused = await shell(dev, root, f"touch {dev.logs}/ran")
        assert "only in a sandbox" in refused.complaint and not (dev.logs / "ran").exists()
