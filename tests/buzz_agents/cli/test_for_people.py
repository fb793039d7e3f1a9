import asyncio
import contextlib
import json
import os
import re
import shlex
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import click
import pytest

from buzz_agents.cli.main import buzz as command
from buzz_core.protocol.chat import channels, messages
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.people import profiles
from tests.support.programs import program, run, variables_for
from tests.support.relay import person, running_relay


@pytest.mark.parametrize(
    ("line", "pages"),
    [
        ("messages get --channel room", 3),
        ("messages thread --channel room --event ROOT --limit 60", 2),
        ("messages search --query word --limit 60", 2),
        ("messages search --author me --limit 100", 2),
        ("feed get --types activity --limit 999", 3),
    ],
)
async def test_a_cut_off_list_says_so_and_its_pages_hold_each_message_once(ada, buzz, line, pages):
    room = await ada.create("room")
    sent = [await ada.publish(messages.post(room, "word 0"))]
    for number in range(1, 120):
        sent.append(
            await ada.publish(
                messages.post(room, f"word {number}", thread=Thread.under(sent[0].id))
            )
        )
    line, results = line.replace("ROOT", sent[0].id), []
    while not results or results[-1].err:
        cursor = f" --cursor {json.loads(results[-1].err)['cursor']}" if results else ""
        results.append(await buzz(line + cursor))
    rows = [row for result in results for row in json.loads(result.out)]
    assert (len(results), sorted(row["id"] for row in rows)) == (pages, sorted(x.id for x in sent))
    if " get --channel" in line:
        assert [row["id"] for row in rows[:50]] == [each.id for each in sent[70:]]


async def test_tables_have_names_dates_edits_and_no_controls(ada, buzz):
    await ada.publish(profiles.describe("Ada"))
    room, _ = await ada.create("room"), await ada.create("other")
    first = await ada.publish(messages.post(room, "typo"))
    await ada.publish(messages.edit(room, first.id, "[bold]fixed\x1b[2J"))
    header, row = (await buzz("--format table messages get --channel room")).out.splitlines()
    assert header.split() == ["CREATED", "MEMBER", "TEXT", "ID"]
    assert re.fullmatch(
        rf"20\d\d-\d\d-\d\d \d\d:\d\d +Ada +\[bold\]fixed\ufffd\[2J \(edited\) +{first.id}", row
    )
    assert (
        await buzz("--format table channels members --channel room")
    ).out == "MEMBER  ROLE\nAda     owner\n"
    cut = await buzz("--format table channels list --limit 1")
    assert cut.err == "The list is cut off after 1 result. For more, add: --cursor 1\n"
    assert len((await buzz("channels list --limit 1 --cursor 1")).json) == 1
    assert (await buzz("--format table dms list")).out == "Nothing.\n"


@asynccontextmanager
async def watching(identity, address, *flags):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        program("buzz"),
        "messages",
        "watch",
        *flags,
        env=os.environ | variables_for(identity, address),
        stdout=pipe,
        stderr=pipe,
    )

    async def heard(count):
        return [json.loads(await process.stdout.readline())["content"] for _ in range(count)]

    try:
        yield process, heard
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def test_watch_has_no_gap_or_repeat_across_a_restart_of_the_relay(tmp_path):
    ada, bo = person(), person()
    async with contextlib.AsyncExitStack() as watchers:
        async with running_relay(tmp_path / "relay") as relay:
            peer, address = await relay.peer(ada), relay.address
            room, other = await peer.create("room"), await peer.create("other")
            await peer.publish(messages.post(room, "before"))
            outsider, heard = await watchers.enter_async_context(
                watching(bo, address, "--channel=room", "--since=0")
            )
            assert await heard(1) == ["before"]
            _, heard_by_ada = await watchers.enter_async_context(
                watching(ada, address, "--since=0")
            )
            assert await heard_by_ada(1) == ["before"]
            for channel, text in ((other, "elsewhere"), (room, "live\nline")):
                await peer.publish(messages.post(channel, text))
            assert await heard(1) == ["live\nline"]
            assert sorted(await heard_by_ada(2)) == ["elsewhere", "live\nline"]
        assert json.loads(await outsider.stderr.readline())["notice"] == "offline"
        async with running_relay(tmp_path / "relay") as relay:
            await (await relay.peer(ada)).publish(messages.post(room, "missed"))
        async with running_relay(tmp_path / "relay", port=address.port) as relay:
            peer = await relay.peer(ada)
            assert await heard(1) == await heard_by_ada(1) == ["missed"]
            await peer.publish(messages.post(await peer.create("new"), "in a new one"))
            assert await heard_by_ada(1) == ["in a new one"]
            await peer.publish(channels.delete(room))
            assert await outsider.wait() == 1


def test_every_command_has_an_example_that_parses_and_fits_80_columns():
    root = click.Context(command)
    for name in set(command.list_commands(root)) - {"completion"}:
        group = command.get_command(root, name)
        examples = [each for each in group.examples if not each.startswith("--")]
        assert {example.split()[0] for example in examples} == set(group.commands)
        for example in set(group.examples) - set(examples):
            group.make_context(name, shlex.split(re.split(r" [<|] ", example)[0]), root)
        for example in examples:
            first, *words = shlex.split(re.split(r" [<|] ", example)[0])
            parsed = group.commands[first].make_context(first, words, root)
            parsed.terminal_width = 78
            unwrapped = re.sub(r" \\\n +", " ", parsed.get_help())
            assert re.search(f"buzz (--as-me )?{name} {re.escape(example)}", unwrapped)
            assert max(map(len, parsed.get_help().split("Examples:")[1].splitlines())) <= 80


async def test_bash_completes_commands_flags_and_channels(relay, ada):
    for name in ("release", "re;boot", "general"):
        await ada.create(name)
    script = """eval "$(buzz completion bash)"
        COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _buzz_completion buzz; echo "${COMPREPLY[*]}" """
    path = f"{Path(program('buzz')).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | variables_for(ada.identity, relay.address) | {"PATH": path}
    for typed, offered in {
        "buzz me": "messages media mem",
        "buzz mem patch --dr": "--dry-run",
        "buzz canvas get --channel re": "release",
    }.items():
        done = await asyncio.to_thread(
            subprocess.check_output, ["bash", "-c", script, "-", typed], env=variables
        )
        assert done.decode().strip() == offered
    assert "compdef" in (await run("buzz", "completion", "zsh")).out
