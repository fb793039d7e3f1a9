"""Beyond localhost a relay takes only TLS, and clients know its certificate by a pin."""

import asyncio
import os
import random
import shlex
import stat
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from buzz_agents.backends import preflight
from buzz_agents.backends.launch import Launch
from buzz_agents.config.deploy_payload import DeployPayload
from buzz_core.bot import Bot
from buzz_core.client.api import review, transfers
from buzz_core.client.transport.connection import Connection
from buzz_core.client.transport.http import HttpClient, join_relay
from buzz_core.errors import InvalidInput, NotAdmitted, Unreachable
from buzz_core.local import pins
from buzz_core.nostr import Template, nip98
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol import tags
from buzz_core.protocol.chat import channels, messages
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.git.repos import RepoName
from buzz_core.protocol.git.tickets import Tip
from relay.server.tls import Tls
from tests.support.git import PLAIN_GIT, git
from tests.support.programs import relay_process, run, started, unused_port
from tests.support.relay import agent_of, person

OTHER_PIN = "A" * 43


@asynccontextmanager
async def tls_relay(folder, *flags, host="127.0.0.2", port=0):
    """Yield the address, with its pin, that the relay prints for other machines."""
    flags = (f"--host={host}", f"--port={port}", f"--data-dir={folder}", *flags)
    async with started("buzz-relay", *flags, ready="--relay (.+)", env=os.environ) as (_, line):
        yield RelayAddress.parse(*shlex.split(line[1]))


async def test_the_certificate_is_private_and_outlasts_a_change_of_address(tmp_path):
    async with tls_relay(tmp_path, "--open") as first:
        assert stat.S_IMODE((tmp_path / "tls.pem").stat().st_mode) == 0o600
    async with (
        tls_relay(tmp_path, "--open", host="127.0.0.3") as second,
        Connection.open(second, person()),
    ):
        assert second.pin == first.pin != ""
    (tmp_path / "tls.pem").write_text("damaged")
    again = await run("buzz-relay", "--host=127.0.0.2", "--open", f"--data-dir={tmp_path}")
    assert "Restore it from a backup" in again.complaint


async def test_a_backup_keeps_the_pin_and_a_stopped_relays_invite_has_it(tmp_path):
    folder, copy = tmp_path / "relay", tmp_path / "copy"
    async with tls_relay(folder, f"--owner={person().key}") as relay:
        assert (await run("buzz-relay", "backup", copy, f"--data-dir={folder}")).code == 0
    flags = (f"--data-dir={copy}", "--url=ws://box.example:3000")
    link = (await run("buzz-relay", "invites", "create", *flags)).out.strip()
    assert link.startswith("https://box.example:3000/invite/") and link.endswith(relay.fragment)
    assert stat.S_IMODE((copy / "tls.pem").stat().st_mode) == 0o600


async def test_a_bot_joins_by_the_operators_link_and_then_needs_no_pin(tmp_path):
    folder, key = tmp_path / "relay", tmp_path / "bot.key"
    async with tls_relay(folder, f"--owner={person().key}") as relay:
        with pytest.raises(Unreachable, match=r"not trusted.*invite link"):
            await Bot.connect(relay.websocket, key, name="Echo").__aenter__()
        link = (await run("buzz-relay", "invites", "create", f"--data-dir={folder}")).out.strip()
        assert link.startswith(f"{relay.http}/invite/") and link.endswith(relay.fragment)
        wrapped = link.replace("#", "  \n  #")[:-9] + "\n  " + link[-9:]
        for url in (wrapped, relay.websocket, f"ws://{relay.authority}"):
            async with Bot.connect(url, key, name="Echo"):
                pass
        flags = (f"--relay={relay}", f"--private-key-file={key}")
        assert (await run("buzz", *flags, "users", "get")).json[0]["display_name"] == "Echo"
        flags = ("--doctor", f"--relay={relay}")
        assert "admits you" in (await run("buzz-tui", *flags, BUZZ_PRIVATE_KEY_FILE=str(key))).out


async def test_plain_traffic_is_told_what_to_do_except_on_localhost(tmp_path):
    async with tls_relay(tmp_path, "--open", "--host=127.0.0.1") as relay:
        plain = RelayAddress(relay.host, relay.port)
        with pytest.raises(NotAdmitted, match="new invite link"):
            await Connection.open(plain, person()).__aenter__()
        async with HttpClient(plain, person()) as http:
            with pytest.raises(NotAdmitted, match="new invite link"):
                await http.query(channels.records())
        cloned = await git(tmp_path, "ls-remote", RepoName(person().key, "app").clone_url(plain))
        assert "buzz repos connect" in cloned.err
        async with Connection.open(replace(plain, host="localhost"), person()):
            pass


async def test_a_login_that_was_sent_in_the_clear_is_no_good_over_tls(tmp_path):
    async with tls_relay(tmp_path, "--open") as relay, HttpClient(relay, person()) as http:
        seen = nip98.authorization(person().keys, "POST", f"http://{relay.authority}/query", b"[]")
        with pytest.raises(NotAdmitted, match="does not answer to"):
            await http._request("POST", "/query", list, {"Authorization": seen}, b"[]")


async def test_no_tls_is_for_behind_a_proxy(tmp_path):
    flags = ("--host=127.0.0.2", "--open", "--no-tls")
    async with relay_process(tmp_path, *flags) as (_, address), Connection.open(address, person()):
        assert not (tmp_path / "tls.pem").exists()


@pytest.mark.parametrize(
    ("name", "reached_at"),
    [
        ("https://chat.example.com", "wss://chat.example.com"),
        ("ws://localhost:4000", "ws://localhost:4000"),
        ("ws://box.example:3000", "wss://box.example:3000#pin="),
        ("wss://box.example:8443", "wss://box.example:8443#pin="),
    ],
)
def test_only_a_name_that_leads_straight_to_the_relay_gets_the_pin(tmp_path, name, reached_at):
    tls = Tls.of(tmp_path)
    assert tls.reached_at(RelayAddress.parse(name), 3000).link.removesuffix(tls.pin) == reached_at


async def test_nothing_is_sent_to_a_server_with_another_certificate(tmp_path, home):
    received = []

    async def record(reader, writer):
        received.append(await reader.read(1))
        writer.close()

    tls = Tls.of(tmp_path)
    async with await asyncio.start_server(record, "127.0.0.1", 0, ssl=tls.context) as server:
        relay = RelayAddress("127.0.0.1", server.sockets[0].getsockname()[1]).pinned(OTHER_PIN)
        for attempt in (
            join_relay(f"{relay.http}/invite/secret{relay.fragment}", person(), home),
            Connection.open(relay, person()).__aenter__(),
        ):
            with pytest.raises(Unreachable, match="not the one that its invite link named"):
                await attempt
        assert not any(received) and not pins.resolve(relay.websocket, home).pin


def test_a_link_whose_pin_is_cut_off_is_refused():
    with pytest.raises(InvalidInput, match="cut off"):
        RelayAddress.parse(f"https://box:3000/invite/abc#pin={OTHER_PIN[:-1]}")


async def test_large_files_and_frames_cross_whole_and_a_link_from_before_tls_holds(tmp_path):
    data = random.Random(0).randbytes(12 * 2**20)
    (path := tmp_path / "big.bin").write_bytes(b"data" + data)
    async with (
        tls_relay(tmp_path / "relay", "--open") as relay,
        HttpClient(relay, person()) as http,
    ):
        file = await transfers.upload(http, path)
        assert file.url.startswith(f"{relay.http}/media/")
        old = type(file)(
            file.name, file.url.replace("https", "http"), file.sha256, file.type, file.size
        )
        room = Channel(channels.new_id(), "room")
        await http.publish(room.create())
        await http.publish(messages.post(room.id, "old", files=[old]))
        saved = await transfers.save(http, old, tmp_path / "saved", lambda _: None)
        assert saved.read_bytes() == path.read_bytes()

        heard, texts = [], [f"{number} {'x' * 60_000}" for number in range(40)]
        async with Connection.open(relay, http.identity) as connection:
            for text in texts:
                await connection.publish(http.identity.sign(messages.post(room.id, text)))
            await connection.subscribe([replace(channels.records(), kinds=[9])], heard.append)
        assert {event.content for event in heard} > set(texts)


async def test_a_reader_that_stalls_behind_tls_is_dropped(tmp_path):
    ada, room = person(), Channel(channels.new_id(), "room")
    async with (
        tls_relay(tmp_path, "--open") as relay,
        Connection.open(relay, ada) as writer,
        Connection.open(relay, ada) as reader,
    ):
        await writer.publish(ada.sign(room.create()))
        await reader.subscribe([tags.channel_filter(room.id, [9])], lambda _: None)
        reader._socket.transport.pause_reading()
        for _ in range(110):
            await writer.publish(
                ada.sign(Template(9, "x" * 250_000, (("h", room.id), ("n", os.urandom(8).hex()))))
            )
        reader._socket.transport.resume_reading()
        assert await reader.wait_closed(30)


async def test_our_providers_check_and_hand_on_the_pin(tmp_path):
    agent = agent_of(person())
    async with tls_relay(tmp_path, "--open") as relay:
        tag = agent.attestation.to_json()
        fields = {"auth_tag": tag, "agent_command": "buzz-agent"}
        launch = Launch.of(DeployPayload(relay.link, agent.keys.nsec, **fields))
        assert launch.variables(0)["BUZZ_RELAY_URL"] == relay.link
        await asyncio.to_thread(preflight.check_relay, launch.relay, agent)
        with pytest.raises(Unreachable, match="not the one that its invite link named"):
            await asyncio.to_thread(preflight.check_relay, relay.pinned(OTHER_PIN), agent)


async def test_git_trusts_the_pin_and_no_other_certificate(tmp_path, monkeypatch):
    for name, value in PLAIN_GIT.items():
        monkeypatch.setenv(name, value)
    ada, key, clone, port = person(), tmp_path / "ada.key", tmp_path / "app", unused_port()
    key.write_text(ada.keys.nsec)
    async with tls_relay(tmp_path / "relay", "--open", port=port) as relay:

        async def buzz(*arguments):
            flags = (f"--relay={relay.link}", f"--private-key-file={key}")
            return (await run("buzz", *flags, *arguments)).json

        await buzz("channels", "create", "--name=code", "--type=stream", "--visibility=open")
        await buzz("repos", "create", "--id=app", "--channel=code")
        await buzz("repos", "clone", "app", clone)
        (clone / "big.bin").write_bytes(random.Random(0).randbytes(3 * 2**20))
        await git(clone, "add", "--all")
        await git(clone, "commit", "-m", "Start")
        assert (await git(clone, "push", "origin", "HEAD:main")).code == 0
        head = (await git(clone, "rev-parse", "HEAD")).out.strip()
        async with HttpClient(relay, ada) as http:
            mirror = review._Mirror(RepoName(ada.key, "app"), http, tmp_path)
            changes = await mirror.changes(Tip(head, [], None), None)
            assert [file.path for file in changes.files] == ["big.bin"]

        url = RepoName(ada.key, "app").clone_url(relay)
        await git(clone, "remote", "set-url", "origin", url.replace("https", "http"))
        assert (await git(clone, "fetch")).code == 0
        await buzz("repos", "connect", "app", clone)
        assert (await git(clone, "config", "remote.origin.url")).out.strip() == url
    (tmp_path / "relay" / "tls.pem").unlink()
    async with tls_relay(tmp_path / "relay", "--open", port=port):
        assert "does not match pinned public key" in (await git(clone, "fetch")).err
