import asyncio
import json
import os
import re
from pathlib import Path

import pytest

from buzz_core import patch
from buzz_core.errors import InvalidInput
from buzz_core.protocol.chat import messages, reactions
from buzz_core.protocol.people import profiles
from tests.support.programs import Finished, program, run, variables_for
from tests.support.relay import person


@pytest.fixture
def shell(relay, ada):
    async def call(line, stdout=asyncio.subprocess.PIPE):
        process = await asyncio.create_subprocess_shell(
            f"exec {program('buzz')} {line}",
            env=os.environ | variables_for(ada.identity, relay.address),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=stdout,
            stderr=asyncio.subprocess.PIPE,
        )
        out, err = await process.communicate()
        return Finished(process.returncode, (out or b"").decode(), err.decode())

    return call


@pytest.mark.e2e
async def test_a_flag_for_a_key_beats_any_variable_for_one(relay, ada, buzz, tmp_path):
    bo, key_file = person(), tmp_path / "bo.key"
    key_file.write_text(bo.keys.nsec)
    await buzz(f"--private-key-file {key_file} users set-profile --name Bo")
    assert [each.pubkey for each in await ada.read({"kinds": [0]})] == [bo.key]
    flags = f"--private-key {bo.keys.nsec} --relay {relay.address} --auth-tag ''"
    junk = dict.fromkeys(("BUZZ_PRIVATE_KEY_FILE", "BUZZ_RELAY_URL", "BUZZ_AUTH_TAG"), "junk junk")
    assert (await buzz(f"{flags} users get", **junk)).json[0]["pubkey"] == bo.key
    assert "only one of" in (await buzz(f"{flags} --as-me users get")).complaint
    variables = variables_for(ada.identity, relay.address)
    harness = await run("buzz-acp", f"--private-key-file={tmp_path / 'none'}", **variables)
    assert "no key file" in harness.complaint


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
async def test_a_full_stream_is_one_error_and_no_traceback(buzz, shell, tmp_path):
    (tmp_path / "log.txt").write_text("a line\n")
    stored = (await buzz(f"upload file --file {tmp_path / 'log.txt'}")).json
    for line in ("channels list", "--help", f"media get {stored['sha256']}"):
        result = await shell(f"{line} >/dev/full")
        assert (result.code, "No space left" in json.loads(result.complaint)["message"]) == (
            4,
            True,
        )
    assert (await shell("--private-key junk users get 2>/dev/full")).code == 3


async def test_a_closed_stream_or_a_failed_pipeline_changes_nothing(ada, buzz, shell):
    room = await ada.create("room")
    await buzz("canvas set --channel room --content Plan")
    for line, words in {
        "messages send --channel room --content - <&-": "Standard input is closed",
        "messages send --channel room --content hi >&-": "Standard output is closed",
        "canvas set --channel room --content - </dev/null": "--allow-empty",
    }.items():
        assert words in json.loads((await shell(line)).complaint)["message"]
    assert await ada.read({"kinds": [9]}) == []
    assert (await shell("canvas get --channel room 2>&-")).out == "Plan\n"
    assert (await buzz("canvas set --channel room --content - --allow-empty")).json["accepted"]

    await ada.publish(messages.post(room, "hi"))
    reader, writer = os.pipe()
    os.close(reader)
    for line, code in {"messages watch --since 0": 0, "channels list": 141}.items():
        assert await shell(line, writer) == Finished(code, "", "")
    os.close(writer)


async def test_a_mistake_is_named_for_what_it_is(relay, ada, buzz, tmp_path):
    bo = await relay.peer()
    await bo.publish(profiles.describe("Bo"))
    event = await ada.publish(messages.post(await ada.create("room"), "hi"))
    for line, words in {
        "messages get --channel room --format table": "--format is global. Put it right after",
        "messages get --channel ''": "No channel is named",
        "dms open --pubkey ''": "No member is named",
        f"media get {'0' * 64} --output {tmp_path / 'no/x'}": "Check that its folder exists",
        f"messages send --channel room --content hi --mention {bo.key}": "Bo is not in this",
        f"reactions add --event {event.id} --emoji ''": "--emoji is empty",
    }.items():
        assert words in (await buzz(line)).complaint


@pytest.mark.parametrize(
    ("wanted", "found", "words"),
    [
        ("one  ", "one", "“one··”, but it is “one”"),
        ("a\tb", "a\u00a0b", r"“a\tb”, but it is “a\xa0b”"),
        ("x" * 200 + "1", "x" * 200 + "2", "x2”. They differ at column 201"),
    ],
)
def test_a_patch_that_does_not_fit_shows_the_difference(wanted, found, words):
    with pytest.raises(InvalidInput, match=re.escape(words)):
        patch.apply(f"@@ -1 +1 @@\n-{wanted}\n+new\n", f"{found}\n")


async def test_tables_name_people_and_channels_and_a_search_shows_its_match(
    relay, ada, buzz, tmp_path
):
    async def table(line):
        return (await buzz(f"--format table {line}")).out

    bo = await relay.peer()
    for peer, name in ((ada, "Ada"), (bo, "Bo")):
        await peer.publish(profiles.describe(name))
    room, dm = await ada.create("room"), (await buzz("dms open --pubkey Bo")).json["dm_id"]
    first = await ada.publish(messages.post(room, "typo"))
    await ada.publish(messages.edit(room, first.id, "lock file"))
    await ada.publish(reactions.react(first.id, "+"))
    await bo.publish(messages.post(dm, "lock it", mentions=[ada.key]))

    (found,) = (await buzz("messages search --query file")).json
    assert (found["id"], found["content"], found["edited"]) == (first.id, "lock file", True)
    both = await table("messages search --query lock")
    assert re.search(r"#room +Ada +lock file", both) and re.search(r"@Bo +Bo +lock it", both)
    assert "@Bo" in await table("feed get")
    for line in ("dms list", "channels list"):
        assert re.search("Ada, Bo|Bo, Ada", await table(line))
    assert (await table(f"reactions get --event {first.id}")).split()[2::3] == ["MEMBERS", "Ada"]
    (tmp_path / "log.txt").write_text("a line\n")
    assert re.search(
        r"uploaded +20\d\d-", await table(f"upload file --file {tmp_path / 'log.txt'}")
    )
