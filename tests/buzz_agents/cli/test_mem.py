import hashlib
import json
import re

import pytest

from buzz_core.client.api.memory import MemoryApi
from buzz_core.errors import Conflict
from buzz_core.protocol.agents.memory import MemoryCipher
from buzz_core.protocol.people import profiles
from tests.support.relay import agent_of, person


async def test_an_agent_writes_and_its_owner_reads(relay, ada, buzz):
    scout = agent_of(ada.identity)
    await (await relay.http_client(scout)).publish(profiles.describe("Scout"))

    def mem(line, stdin=b""):
        return buzz(f"mem {line}", stdin, scout)

    assert (await mem("ls")).err == "There is no memory yet.\n"
    wrote = await mem("set core '- tabs'")
    assert (wrote.code, wrote.out) == (0, "")
    assert re.fullmatch(r"wrote core \(event \w{64}, created_at \d+\)\n", wrote.err)
    assert "other than core" in (await mem("ls")).err
    for slug in ("mem/a", "gone"):
        await mem(f"set {slug} -", b"one\ntwo\n")
    await mem("set notes/b -", b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\n")
    await mem("patch notes/b --no-base-hash", b"@@ -2,2 +2,2 @@\n two\n-three\r\n+3\r\n")
    assert (await mem("get notes/b")).out == "\ufeffone\r\ntwo\r\n3\r\n"
    for words in ("tombstoned mem/gone (event ", "nothing was removed"):
        removal = await mem("rm gone")
        assert (removal.code, words in removal.err) == (0, True)
    assert "Only its owner" in (await buzz("mem ls --agent Scout", who=person())).complaint
    assert (await mem("get core")).out == "- tabs"
    listed = [line.split("\t") for line in (await mem("ls")).out.splitlines()]
    rows = (await buzz("mem ls --agent scout --json")).json
    assert [row["slug"] for row in rows] == ["mem/a", "mem/notes/b"]
    assert listed == [[row["slug"], str(row["created_at"]), row["event_id"]] for row in rows]

    base, diff = (
        (await mem("hash a")).out.strip(),
        b"--- a\n+++ b\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n",
    )
    assert base == hashlib.sha256(b"one\ntwo\n").hexdigest()
    assert "dry run" in (await mem(f"patch a --base-hash {base} --dry-run", diff)).err
    assert (await mem(f"patch a --base-hash {base}", diff)).code == 0
    stored = await ada.read({"kinds": [30174], "#p": [ada.key]})
    assert len(stored) == 4
    names = {tag[0] for event in stored for tag in event.tags}
    assert names == {"d", "p", "expected-revision", "ancestors"}

    for result, category, code in [
        (await mem(f"patch a --base-hash {base}", diff), "conflict", 5),
        (await mem("patch a --no-base-hash", diff), "user_error", 1),
        (await mem("patch a", diff), "user_error", 1),
        (await mem("rm core"), "user_error", 1),
        (await mem("set a -"), "user_error", 1),
        (await mem("set a -", b"x" * 65_536), "user_error", 1),
        (await mem("get gone"), "not_found", 1),
        (await buzz("mem set core x"), "user_error", 1),
        (await buzz(f"mem get a --agent {scout.key}", who=person()), "not_found", 1),
    ]:
        assert (json.loads(result.complaint)["error"], result.code) == (category, code)
    assert (await buzz("mem get a --agent Scout")).out == "one\n2\n"
    assert "over 10 KB" in (await mem("set core -", b"x" * 10_001)).err


async def test_a_write_that_another_has_overtaken_is_a_conflict(relay, ada):
    scout = agent_of(ada.identity)
    memories = MemoryApi(await relay.http_client(scout), MemoryCipher.of_agent(scout.keys, ada.key))
    for number in range(3):
        await memories.write("core", str(number), await memories.head("core"))
    with pytest.raises(Conflict):
        await memories.write("core", "late", None)
    assert (await memories.read("core"))[0] == "2"
