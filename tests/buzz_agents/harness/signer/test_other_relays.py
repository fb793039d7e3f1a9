"""The signer in front of a relay with a pin, and of one that behaves as Buzz's does."""

import os
import shlex
import time
from contextlib import AsyncExitStack
from dataclasses import replace
from types import SimpleNamespace

import pytest

from buzz_core.nostr import Template
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol import tags
from buzz_core.protocol.chat import channels
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.git import repos
from buzz_core.protocol.kinds import Kind
from tests.support.buzz_imitation import imitated_buzz
from tests.support.git import PLAIN_GIT, git
from tests.support.programs import started
from tests.support.relay import agent_of, clients_of, person


class TestPinned:
    @pytest.fixture
    async def relay(self, tmp_path):
        """The usual address for loopback is never served with TLS."""
        flags = ("--host=127.0.0.2", "--port=0", "--open", f"--data-dir={tmp_path}/relay")
        async with (
            started("buzz-relay", *flags, ready="--relay (.+)", env=os.environ) as (_, line),
            clients_of(RelayAddress.parse(*shlex.split(line[1]))) as running,
        ):
            yield running

    @pytest.fixture
    def owner(self):
        return person()

    @pytest.fixture
    def agent(self, owner):
        return SimpleNamespace(identity=agent_of(owner))

    async def test_posts_and_git_use_the_pin(self, sandbox, relay, owner, tmp_path):
        assert relay.address.pin
        http, lab = await relay.http_client(owner), Channel(channels.new_id(), "lab")
        await http.publish(lab.create())
        await http.publish(repos.announce("app", channel=lab.id))
        assert (await sandbox.buzz("messages send --channel lab --content Hi")).json["accepted"]
        assert (await sandbox.buzz("users set-presence --status away")).json["accepted"]
        clone = tmp_path / "clone"
        assert (await sandbox.buzz(f"repos clone app {clone}", **PLAIN_GIT)).code == 0
        url = (await git(clone, "config", "remote.origin.url")).out.strip()
        assert url.startswith(relay.address.http)
        await git(clone, "commit", "--allow-empty", "-m", "Start")
        assert (await sandbox.git(clone, "push", "origin", "HEAD:main")).code == 0
        # As in a clone that was made outside, before the relay had TLS.
        plain = replace(relay.address, secure=False).http
        await git(clone, "config", f"url.{relay.address.http}/.insteadOf", f"{plain}/")
        listed = await sandbox.git(clone, "ls-remote", url.replace(relay.address.http, plain))
        assert "refs/heads/main" in listed.out


class TestOnBuzzsRelay:
    @pytest.fixture
    async def relay(self, tmp_path):
        async with AsyncExitStack() as stack:
            buzz = await stack.enter_async_context(imitated_buzz(tmp_path / "relay"))
            buzz.events.count = 100
            yield await stack.enter_async_context(clients_of(buzz.address))

    async def test_a_tag_is_found_below_newer_rows(self, sandbox, sandbox_for, relay, owner):
        old = await owner.publish(
            Template(Kind.NOTE, "old", (("t", "rare"),), int(time.time()) - 9)
        )
        await owner.publish(Template(Kind.NOTE, "new"))
        for each in (sandbox, await sandbox_for(await relay.peer())):
            found = await each.query({"kinds": [1], "#t": ["rare"], "limit": 1})
            assert [row["id"] for row in found] == [old.id]

    async def test_a_guests_turn_works(self, sandbox_for, relay, channel, owner, tmp_path):
        bo = await relay.peer()
        for name, *others in (("shared", bo), ("vault",)):
            place = await channel(name, *others, private=True)
            await owner.publish(tags.in_channel(Kind.MESSAGE, place, f"plan {name}"))
        sandbox = await sandbox_for(bo)
        found = await sandbox.query({"kinds": [9, 1621], "search": "plan"})
        assert [each["content"] for each in found] == ["plan shared"]
        (tmp_path / "a.txt").write_text("Text")
        line = f"messages send --channel shared --content Hi --file {tmp_path}/a.txt"
        assert (await sandbox.buzz(line)).code == 0
        assert len((await sandbox.buzz("messages get --channel shared")).json) == 2
