"""`buzz inbox` and `buzz notify`, with the real watcher and no window."""

import asyncio
import json
import os
import shlex
import shutil
import stat
import subprocess
import sys
from contextlib import closing
from tempfile import TemporaryDirectory

import pytest
from aiohttp import web
from jeepney import HeaderFields, MessageType, message_bus, new_method_return
from jeepney.io.asyncio import open_dbus_connection

from buzz_agents.hosting.workspaces import folder_of
from buzz_agents.watcher import control, delivery
from buzz_agents.watcher.notice import Notice
from buzz_agents.watcher.settings import Destination, Method, NotifySettings
from buzz_core.client.storage.outbox import Outbox, OutboxEntry
from buzz_core.errors import BuzzError
from buzz_core.protocol.tasks.records import TaskState
from tests.journeys.test_terminal import tmux  # noqa: F401
from tests.support.asking import Asker
from tests.support.programs import run, started, unused_port
from tests.support.relay import running_relay
from tests.support.sandboxed import write
from tests.support.tasks import TaskAgent, diff_of
from tests.support.terminal import on_terminal
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


async def buzz(*arguments, **options):
    return await run("buzz", "--as-me", *arguments, **options)


async def counts(number):
    async def is_right():
        return (await buzz("inbox", "--count")).out == f"{number}\n"

    await until(is_right)


@pytest.fixture
async def phone():
    """A service that Apprise posts to."""

    async def take(request):
        posts.append(await request.json())
        return web.Response(status=200 if request.path == "/secret-topic" else 403)

    posts, app, port = [], web.Application(), unused_port()
    app.router.add_post("/{topic}", take)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    yield f"json://127.0.0.1:{port}", posts
    await runner.cleanup()


async def test_the_list_spans_workspaces_and_is_settled_from_the_shell(relay, join, tmp_path, home):
    async with running_relay(tmp_path / "second") as second:
        (ada, bo), (ada_there, bo_there) = await join(relay), await join(second)
        scout = await Asker.join(second, ada_there, ada_there.shop)
        await scout.asks(await bo_there.send(bo_there.shop, "tidy up"), "rm -r build")
        await bo.send(bo.shop, "@Ada look \x1b[2J")
        asks, mention = (await buzz("inbox")).json
        assert (asks["kind"], asks["text"]) == ("approval", "rm -r build")
        assert (await run(*shlex.split(asks["command"]))).json[0]["action"] == "rm -r build"
        assert mention["where"] == f"#shop, {relay.address.authority}"
        table = (await buzz("--format", "table", "inbox")).out
        assert f"{mention['id'][:6]}  Bo mentioned you (#shop" in table and "\x1b" not in table
        assert len((await buzz("--relay", relay.address.websocket, "inbox")).json) == 1
        await counts(2)

        assert "until you answer" in (await buzz("inbox", "done", asks["id"])).complaint
        assert (await buzz("inbox", "later", mention["id"][:6], "in", "2h")).json["due"]
        await until(lambda: ada.state.reminders.by_id)
        await counts(1)
        watching = started("buzz", "--as-me", "inbox", "--watch", ready="approval", env=os.environ)
        async with watching:
            await bo.send(bo.shop, "@Ada again")
            await counts(2)
        again = (await buzz("inbox")).json[1]
        assert (await buzz("inbox", "done", again["id"])).json == {"id": again["id"]}
        await counts(1)
        with closing(Outbox(folder_of(relay.address, ada.me, home) / "outbox.db")) as outbox:
            outbox.add(OutboxEntry(ada.shop.id, None, "lost", (), 1, refusal="It is closed."))
            await counts(2)
            outbox.remove(outbox.entries()[0])
            await counts(1)
    offline = await buzz("inbox")
    assert json.loads(offline.err)["notice"] == "offline" and offline.code == 0
    assert "the watcher" in (await run("buzz-tui", "--stop")).out
    assert "--stop" in (await buzz("inbox", "--count")).complaint
    assert not control.process_in(home).is_running()


async def test_a_command_may_leave_a_child_running(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    await delivery.deliver(Destination(Method.COMMAND, f"echo late > {pipe} &"), Notice("a", "b"))
    assert await asyncio.to_thread(pipe.read_text) == "late\n"


@pytest.mark.cold
async def test_the_count_loads_no_slow_library(relay, join):
    await join(relay)
    await counts(0)
    loaded = (await buzz("inbox", "--count", PYTHONPROFILEIMPORTTIME="1")).err
    assert " buzz_agents.watcher\n" in loaded
    assert not [x for x in ("click", "msgspec", "asyncio", "coincurve") if f" {x}\n" in loaded]


async def test_a_phone_and_a_command_are_told_once(relay, join, phone, home, tmp_path):
    (ada, bo), (url, posts), told = await join(relay), phone, tmp_path / "told.txt"
    await bo.send(bo.shop, "@Ada this was here before")
    dev = await TaskAgent.join(relay, ada, ada.shop)
    request = await ada.send(ada.shop, "@Dev add codes")
    await counts(1)
    refused = await buzz("notify", "add", "apprise", stdin=f"{url}/wrong-topic".encode())
    assert "did not take it" in refused.complaint and "wrong-topic" not in refused.err
    assert "cannot read" in (await buzz("notify", "add", "apprise", stdin=b"me@x")).complaint
    failing = await buzz("notify", "add", "command", stdin=b"echo no such pager; exit 3")
    assert "code 3. no such pager" in failing.complaint
    assert NotifySettings.of(home).destinations == []

    typed = f"\ufeff{url}/secret-topic\r\n\r\n".encode()
    assert (await buzz("notify", "add", "apprise", stdin=typed)).json["label"] == "json://…"
    command = f'echo "$BUZZ_BODY" >> {shlex.quote(str(told))}'.encode()
    assert (await buzz("notify", "add", "command", "--with-text", stdin=command)).json["with_text"]
    assert (await buzz("notify", "set", "--gap", "0")).json == {"quiet": None, "gap_seconds": 0}
    assert posts[-1]["title"] == "Buzz: a test" and "You will be told" in told.read_text()
    assert stat.S_IMODE((home / "notify.json").stat().st_mode) == 0o600
    assert "secret-topic" not in (await buzz("notify", "list")).out

    posts.clear()
    await dev.begin(request, "add $(codes)", TaskState.READY, diff=diff_of("cart.py", "a", "b"))
    await until(lambda: "Dev has 1 file to review (#shop): add $(codes)" in told.read_text())
    await until(lambda: posts)
    await until(lambda: len(json.loads((home / "watcher/told.json").read_text())["told"]) == 2)
    await asyncio.to_thread(control.stop, home)
    await asyncio.to_thread(control.resume, home)
    await bo.send(bo.shop, "@Ada the secret plan")
    await until(lambda: posts[1:])
    assert [x["message"] for x in posts] == ["1 task to review.", "1 message for you."]

    for method in ("apprise", "command"):
        assert (await buzz("notify", "remove", method)).json["method"] == method
    (home / "watcher" / "count-asked").unlink()
    await until(lambda: not control.process_in(home).is_running())


def spy_on(name, folder, monkeypatch, then):
    """Return the file that gets the arguments of each call."""
    write(folder / "spy" / name, f'#!/bin/sh\necho "$@" >>{folder}/arguments\n{then}', 0o700)
    monkeypatch.setenv("PATH", f"{folder}/spy:{os.environ['PATH']}")
    return folder / "arguments"


async def test_tmux_shows_the_text_as_text_and_not_in_arguments(tmux, tmp_path, monkeypatch):  # noqa: F811
    await tmux("new-session", "-d", "cat")
    async with on_terminal("tmux", "-S", tmux._socket, "attach", size=(200, 24)) as terminal:
        await until(lambda: tmux("list-clients"))
        text = f'#(touch {tmp_path.name}) #{{host}} #[fg=red]%Y it\'s "$HOME" ~ \\n {{é}};'
        arguments = spy_on("tmux", tmp_path, monkeypatch, f'exec {shutil.which("tmux")} "$@"')
        await delivery.deliver(Destination(Method.TMUX, tmux._socket), Notice("Buzz", text))
        await terminal.shows(f"Buzz · {text}")
    assert "fg=red" not in arguments.read_text()


async def test_a_tmux_that_is_not_running_is_explained():
    with TemporaryDirectory() as folder, pytest.raises(BuzzError, match="tmux is not running"):
        await delivery.deliver(Destination(Method.TMUX, f"{folder}/none"), Notice("Buzz", "Hi"))


async def test_macos_gets_the_text_quoted_on_standard_input(tmp_path, monkeypatch):
    arguments = spy_on("osascript", tmp_path, monkeypatch, f"cat >{tmp_path}/script")
    monkeypatch.setattr(sys, "platform", "darwin")
    await delivery.deliver(Destination(Method.DESKTOP), Notice("Buzz", 'a\\" & b'))
    assert arguments.read_text() == "-\n"
    expected = r'display notification "a\\\" & b" with title "Buzz"'
    assert (tmp_path / "script").read_text().strip() == expected


@pytest.fixture
def bus(tmp_path, monkeypatch):
    """The address of a D-Bus of the test's own, which starts no services."""
    if not shutil.which("dbus-daemon"):
        pytest.skip("dbus-daemon is not installed")
    monkeypatch.setattr(sys, "platform", "linux")
    with TemporaryDirectory() as folder:  # A socket's path must be short.
        address = f"unix:path={folder}/bus"
        rules = '<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>'
        policy = f'<policy context="default">{rules}</policy>'
        write(tmp_path / "bus.conf", f"<busconfig><listen>{address}</listen>{policy}</busconfig>")
        command = ["dbus-daemon", f"--config-file={tmp_path}/bus.conf", "--print-address"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as daemon:
            daemon.stdout.readline()
            monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", address)
            monkeypatch.setenv("XDG_RUNTIME_DIR", folder)
            yield address
            daemon.terminate()


@pytest.mark.parametrize("unset", ["XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"])
async def test_the_desktop_gets_the_text_over_dbus_and_no_markup(bus, monkeypatch, unset):
    monkeypatch.delenv(unset)
    notice = Notice("-t", "<b>C:\\new</b> é")
    async with await open_dbus_connection(bus) as desktop:
        await desktop.send(message_bus.RequestName("org.freedesktop.Notifications"))
        while (await desktop.receive()).body != ("org.freedesktop.Notifications",):
            pass
        sent = asyncio.create_task(delivery.deliver(Destination(Method.DESKTOP), notice))
        while (call := await desktop.receive()).header.message_type != MessageType.method_call:
            pass
        await desktop.send(new_method_return(call, "u", (1,)))
        await sent
    assert call.header.fields[HeaderFields.member] == "Notify"
    assert call.body == ("Buzz", 0, "", "-t", "&lt;b&gt;C:\\new&lt;/b&gt; é", [], {}, -1)


async def test_a_missing_desktop_is_explained(bus, monkeypatch):
    monkeypatch.delenv("XDG_RUNTIME_DIR")
    for address, reason in {
        bus: "did not show it: .*ServiceUnknown",
        f"{bus}-gone": "cannot be reached: No such file",
        "nonsense": "cannot be reached",
        "": "There is no desktop",
    }.items():
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", address)
        with pytest.raises(BuzzError, match=f"{reason}.*choose another method"):
            await delivery.deliver(Destination(Method.DESKTOP), Notice("Buzz", "Hello"))


@pytest.mark.parametrize("group", ["inbox", "notify"])
async def test_they_are_for_the_owner(group):
    arguments = (group, "list") if group == "notify" else (group,)
    assert "--as-me" in (await run("buzz", *arguments)).complaint
