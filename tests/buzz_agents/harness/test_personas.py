import asyncio
import json
import os
import re

import pytest

from tests.support.agent import acp_log, own_variables, skill, write_pack
from tests.support.processes import MARK_OF_LAST_JOB, running
from tests.support.programs import SCRIPTED_RUNTIME, program, run, variables_for
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

SERVERS = {
    "search": {"command": "shared-search"},
    "docs": {
        "command": "docs-server",
        "args": ["--at=${DOCS_URL:-here}"],
        "env": {"K": "${DOCS_KEY}"},
    },
}
HOOKS = {
    "hooks/hooks.json": json.dumps(
        {name: f"./hooks/{name}.sh" for name in ("on_start", "on_stop", "on_message")}
    ),
    "hooks/on_start.sh": '#!/bin/sh\r\necho "start $BUZZ_PRIVATE_KEY" >> hooks.log\r\n',
    "hooks/on_stop.sh": "echo stop >> hooks.log\n",
    "hooks/on_message.sh": f"""text=$(cat); echo "$text" >> hooks.log
case $text in
  *forbidden*) exit 3;;
  *endless*) tail -f /dev/null & echo {MARK_OF_LAST_JOB} > child.mark; wait;;
esac
""",
}


def flags_for(scout, *flags):
    return (f"--workdir={scout.folder}", f"--agent-command={SCRIPTED_RUNTIME[0]}", *flags)


async def refusal(scout, *flags, **variables):
    variables |= variables_for(scout.identity, scout.owner.relay)
    result = await run("buzz-acp", *flags_for(scout, *flags), **variables)
    assert result.code == 1 and "Traceback" not in result.err
    return result.err


def trust_in(words):
    return "--trust-commands=" + re.search(r"--trust-commands (\w+)", words)[1]


async def test_a_persona_runs_with_its_channels_triggers_prompt_model_and_skills(
    enrolled, tmp_path
):
    scout, owner = enrolled, enrolled.owner
    personas = {
        "scout": {
            "subscribe": ["#Builds", "nowhere"],
            "triggers": {"keywords": ["flaky"]},
            "skills": ["./skills/triage/"],
        },
        "lev": {"skills": ["./skills/audit/"], "thread_replies": False, "model": "large"},
    }
    files = skill("triage") | skill("audit") | skill("common") | skill("mine")
    defaults = {"model": "local:small", "temperature": 0.2, "triggers": {"all_messages": True}}
    pack = write_pack(
        tmp_path / "pack", personas, files | {"instructions.md": "Be brief."}, defaults=defaults
    )
    skills, given = scout.folder / ".agents/skills", f"--persona-pack={pack}"
    (skills / "mine").mkdir(parents=True)
    (skills / "mine/SKILL.md").write_text("By hand")
    builds = await owner.client.create_channel("builds", private=False)
    await owner.load(builds)
    assert "one of: scout, lev" in await refusal(scout, given)

    variables = os.environ | {"GOOSE_TEMPERATURE": "0.9"}
    flags = ("--persona-name=scout", "--allow-variable=GOOSE_TEMPERATURE")
    async with scout.running(given, *flags, job=None, env=variables):
        await until(lambda: scout.key in builds.members)
        await owner.send(scout.channel, "flaky where it does not subscribe")
        await owner.send(builds, "no keyword here")
        heard = await owner.send(builds, "FLAKY again")
        (answer,) = await until(lambda: builds.messages_after(heard, scout.key))
        assert (answer.text.strip(), answer.thread.root) == ("You said: FLAKY again", heard.id)
        await scout.answer_to(await scout.ask("environment"))
    assert len(scout.prompts) == 2
    assert "\n\nYou are scout, of the crew.\n" in scout.prompts[0]
    assert "[Team Instructions]\nBe brief." in scout.prompts[0]
    assert {x["value"] for x in acp_log(scout.folder, "session/set_config_option")} == {"small"}
    seen, _ = json.loads((scout.folder / "environment.json").read_text())
    assert [seen[f"GOOSE_{x}"] for x in ("PROVIDER", "TEMPERATURE")] == ["local", "0.9"]
    assert {each.name for each in skills.iterdir()} == {"triage", "common", "mine"}
    assert (skills / "mine/SKILL.md").read_text() == "By hand"

    write_pack(pack, personas, skill("common", "Do it better."), defaults=defaults)
    async with scout.running(given, "--persona-name=lev", "--model=small"):
        await owner.send(scout.channel, "anything at all")
        await until(
            lambda: any(
                x.author == scout.key
                for x in scout.channel.unread()
                if "anything" in x.text and not x.thread
            )
        )
    later = "\n".join(scout.prompts[2:])  # It may also catch up on what was said before.
    assert "Watch the builds." in later and "of the crew" not in later
    assert "Do it better." in (skills / "common/SKILL.md").read_text()


async def test_a_dropped_skill_goes_unless_a_person_changed_it_or_another_agent_has_it(
    enrolled, relay, tmp_path
):
    scout, skills = enrolled, enrolled.folder / ".agents/skills"
    other = await scout.sibling(relay, "Lev")

    async def start(agent, *names):
        files = {path: text for name in names for path, text in skill(name).items()}
        pack = write_pack(tmp_path / "-".join(names), {"scout": {}}, files)
        async with agent.running(f"--persona-pack={pack}", f"--workdir={scout.folder}"):
            return {each.name for each in skills.iterdir()}

    await start(scout, "kept", "dropped", "changed", "shared")
    await start(other, "shared")
    (skills / "changed/SKILL.md").write_text("By hand")
    assert await start(scout, "kept") == {"kept", "changed", "shared"}


async def test_commands_run_only_as_agreed_with_variables_filled_and_hooks_bounded(
    enrolled, tmp_path
):
    scout, log = enrolled, enrolled.folder / "hooks.log"
    personas = {"scout": {"mcp_servers": [{"name": "search", "command": "own-search"}]}}
    files = HOOKS | skill("triage") | {".mcp.json": json.dumps({"mcpServers": SERVERS})}
    given = f"--persona-pack={write_pack(pack := tmp_path / 'pack', personas, files)}"

    def servers():
        return {x["name"]: x for x in acp_log(scout.folder, "session/new")[-1]["mcpServers"]}

    asked = await refusal(scout, given, DOCS_KEY="hunter2")
    for words in ("MCP server docs: K='${DOCS_KEY}'", "Hook on_stop", "| echo stop >> hooks.log"):
        assert words in asked
    assert "hunter2" not in asked
    trust = trust_in(asked)
    assert "docs needs DOCS_KEY" in await refusal(scout, given, trust)
    async with scout.running(given, "--without-commands"):
        await scout.answer_to(await scout.ask("bare"))
    assert ([*servers()], log.exists()) == (["buzz"], False)

    async with scout.running(given, trust, env=os.environ | {"DOCS_KEY": "hunter2"}):
        (pack / "hooks/on_stop.sh").write_text("echo changed >> hooks.log\n")
        await scout.words(await scout.ask("first"), 2)  # One says that the session is new.
        (refused,) = await scout.answer_to(await scout.ask("forbidden"))
        (late,) = await scout.answer_to(await scout.ask("endless"))
        assert "exit code 3" in refused and "took over 5 seconds" in late
        await until(lambda: not running((scout.folder / "child.mark").read_text()))
        assert await scout.answer_to(await scout.ask("hello")) == ["You said: hello"]
    assert len(scout.prompts) == 3
    heard = ["@Scout first", "@Scout forbidden", "@Scout endless", "@Scout hello"]
    assert log.read_text().splitlines() == ["start ", *heard, "stop"]
    docs, search = servers()["docs"], servers()["search"]
    assert (docs["args"], own_variables(docs)) == (["--at=here"], {"K": "hunter2"})
    assert (search["command"], own_variables(search)) == ("own-search", {})

    for change in ({}, HOOKS | skill("triage", "Changed")):
        write_pack(pack, personas, change)
        assert "have changed" in await refusal(scout, given, trust, DOCS_KEY="x")
    assert log.read_text().count("start") == 1


async def test_a_start_that_cannot_work_says_why_and_one_that_is_stopped_ends_its_hook(
    enrolled, tmp_path
):
    scout, child = enrolled, enrolled.folder / "child.mark"

    async def agreed(name, fields, files):
        given = f"--persona-pack={write_pack(tmp_path / name, {'scout': fields}, files)}"
        return given, trust_in(await refusal(scout, given))

    starts = {"hooks": {"on_start": "./go.sh"}}
    missing = write_pack(tmp_path / "missing", {"scout": starts}, {})
    assert "./go.sh is not in the pack" in await refusal(scout, f"--persona-pack={missing}")
    failing = await agreed("failing", starts, {"go.sh": "exit 4"})
    assert "on_start hook said no, with exit code 4" in await refusal(scout, *failing)
    server = {"name": "x", "command": "x", "args": ["${BUZZ_PRIVATE_KEY}"]}
    prying = await agreed("prying", {"mcp_servers": [server]}, {})
    assert "which no pack is given" in await refusal(scout, *prying)

    script = f"tail -f /dev/null & echo {MARK_OF_LAST_JOB} > new; mv new child.mark; wait"
    process = await asyncio.create_subprocess_exec(
        program("buzz-acp"),
        *flags_for(scout, *await agreed("slow", starts, {"go.sh": script})),
        env=os.environ | variables_for(scout.identity, scout.owner.relay),
    )
    try:
        mark = await until(lambda: child.exists() and child.read_text())
        assert running(mark)
    finally:
        process.terminate()
    assert await process.wait() == 0
    await until(lambda: not running(mark))
