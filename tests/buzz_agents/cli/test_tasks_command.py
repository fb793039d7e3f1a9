"""`buzz tasks`, for what a real agent does not readily bring about."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.tasks.activity import StepKind, StepStatus
from buzz_core.protocol.tasks.records import TaskChanges, TaskState
from tests.support.programs import program, run, variables_for
from tests.support.relay import agent_of
from tests.support.sandboxed import git, write
from tests.support.tasks import TaskAgent, diff_of, step
from tests.support.terminal import on_terminal
from tests.support.waiting import until

CART = diff_of("cart.py", "net + tax", "net - discount + tax")


@pytest.fixture
async def shop(relay):
    ada, bo = await relay.workspace("Ada"), await relay.workspace("Bo")
    channel = await ada.client.create_channel("shop", private=True)
    await ada.client.add_member(channel, bo.me, Role.MEMBER)
    await until(lambda: channel.id in bo.state.conversations)
    dev = await TaskAgent.join(relay, ada, channel)

    async def begin(title, state=TaskState.READY, agent=dev, **fields):
        return await agent.begin(await ada.send(channel, title), title, state, **fields)

    def tasks(*words, who=ada.identity, output="json"):
        variables = variables_for(who, relay.address)
        return run("buzz", f"--format={output}", "tasks", *words, **variables)

    return SimpleNamespace(ada=ada, bo=bo, channel=channel, dev=dev, begin=begin, tasks=tasks)


async def titles(shop, *flags, **options):
    return [row["title"] for row in (await shop.tasks("list", *flags, **options)).json]


async def test_the_list_is_by_need_and_can_be_narrowed(relay, shop):
    assert "No task is open" in (await shop.tasks("list", output="table")).out
    lab = await shop.ada.client.create_channel("lab", private=False)
    lep = await TaskAgent.join(relay, shop.ada, lab, "Lep")
    await shop.begin("working", TaskState.WORKING)
    ready = await shop.begin("[b]ready\x1b[2J", diff=CART)
    await shop.begin("gone", TaskState.DISCARDED)
    await shop.begin("talk", None)
    await lep.begin(await shop.ada.send(lab, "go"), "asks", TaskState.NEEDS_YOU)
    safe = "[b]ready\ufffd[2J"

    assert await titles(shop) == ["asks", safe, "working"]
    assert await titles(shop, "--all", "--channel", "shop") == [safe, "working", "gone"]
    assert await titles(shop, "--agent", "lep") == ["asks"]
    assert await titles(shop, who=shop.bo.identity) == []
    row = (await shop.tasks("list", output="table")).out.splitlines()[2]
    assert " ".join(row.split()) == f"{ready.id[:8]} ready for review {safe} Dev #shop 1 file +1 -1"


async def test_search_finds_a_task_by_its_record_or_its_activity(shop):
    await shop.begin("discounts", diff=CART)
    request = await shop.ada.send(shop.channel, "go")
    await shop.dev.begin(request, "flaky", TaskState.DISCARDED)
    await shop.dev.did(request, step(StepKind.COMMAND, "pytest", output="ok\nKeyError: 'Café'\n"))

    assert await titles(shop, "--search", "cart.py") == ["discounts"]
    assert await titles(shop, "--search", "keyerror cafe") == []
    [row] = (await shop.tasks("list", "--all", "--search", "keyerror cafe")).json
    assert (row["title"], row["match"]) == ("flaky", "KeyError: 'Café'")
    assert "has no word" in (await shop.tasks("list", "--search", "?")).complaint


async def test_show_has_the_facts_and_on_request_the_steps(shop):
    other = await shop.begin("taxes", diff=CART)
    request = await shop.ada.send(shop.channel, "go")
    facts = {"spend": Spend(2, 1500, 0.31), "context_used": 10, "context_size": 200}
    facts |= {"ports": (3000,), "forwarded": {3000: 43000}}
    await shop.dev.begin(request, "discounts", TaskState.READY, CART, **facts)
    failure = {"status": StepStatus.FAILED, "summary": "1 failed", "output": "boom\x1b[2J"}
    await shop.dev.did(request, step(StepKind.COMMAND, "pytest", **failure))

    shown = (await shop.tasks("show", request.id)).json
    assert (shown["state"], shown["branch"]) == ("ready for review", "task/discounts")
    assert [(x["path"], x["added"]) for x in shown["files"]] == [("cart.py", 1)]
    assert (shown["spend"]["cost"], shown["context"]) == (0.31, {"used": 10, "size": 200})
    assert shown["ports"] == [{"port": 3000, "forwarded_to": 43000}]
    assert [(x["id"], x["paths"]) for x in shown["overlaps"]] == [(other.id, ["cart.py"])]
    assert "activity" not in shown
    [only] = (await shop.tasks("show", request.id, "--activity")).json["activity"]
    assert (only["text"], only["output"]) == ("pytest", failure["output"])
    text = (await shop.tasks("show", request.id, "--activity", output="table")).out
    assert f"overlaps  {other.id[:8]} “taxes” in cart.py\n" in text
    assert text.endswith("command   pytest  (failed, 1 failed)\n          boom\ufffd[2J\n")


async def test_a_task_is_named_by_a_prefix_a_job_or_a_checkout(relay, shop):
    one, two = "ab12" + "0" * 60, "ab34" + "0" * 60
    await shop.begin("one", id=one, thread_root=one)
    await shop.begin("job", id=two, thread_root=one)
    await shop.begin("talk", None, id="ab1" + "f" * 61)
    await shop.begin("before", TaskState.DISCARDED, id=one, thread_root=one)

    async def title(*words):
        return (await shop.tasks("show", *words)).json["title"]

    async def refusal(*words):
        result = await shop.tasks("show", *words)
        assert result.code == 1
        return "{error} {message}".format_map(json.loads(result.complaint))

    assert [await title(x) for x in ("AB1", one, two)] == ["one", "one", "job"]
    assert "user_error 3 tasks start with that" in await refusal("ab")
    assert "not_found No task that you can read" in await refusal("ab5")
    assert "not_found That thread has changed no file" in await refusal("ab1f")
    for bad in ("", "cart", "a" * 65):
        assert "user_error A task is named by" in await refusal(bad)

    rex = await TaskAgent.join(relay, shop.bo, shop.bo.state.conversations[shop.channel.id], "Rex")
    theirs = await shop.begin("Bo's", agent=rex, id=two, thread_root=two)
    await shop.begin("mine", id="c" * 64)
    await shop.begin("theirs", agent=rex, id="c" * 64)
    assert "That thread has 2 tasks. Give --agent" in await refusal("c")
    assert [await title("c", "--agent", x) for x in ("Dev", "Rex")] == ["mine", "theirs"]
    assert await title(theirs.checkout) == "Bo's"
    assert (await shop.tasks("discard", "c")).json["title"] == "mine"
    assert "Only its owner, Bo" in (await shop.tasks("discard", theirs.checkout)).complaint
    assert rex.controls == []


async def test_a_diff_is_exact_in_a_pipe_and_harmless_on_a_terminal(relay, shop):
    diff = diff_of("a", "x", "\tnaïve\x1b[2J\u202e") + "+crlf\r\n"
    record = await shop.begin("go", diff=diff)
    for output in ("json", "table"):
        result = await shop.tasks("diff", record.id, output=output)
        assert (result.code, result.out, result.err) == (0, diff, "")

    variables = variables_for(shop.ada.identity, relay.address)
    async with on_terminal(program("buzz"), "tasks", "diff", record.id, **variables) as terminal:
        await terminal.shows("+crlf⟦CR⟧", patience=20)
        assert "+\tnaïve⟦ESC⟧[2J⟦U+202E⟧".encode() in terminal.output


async def test_a_diff_that_is_not_all_there_prints_nothing(shop):
    large = await shop.begin("large", changes=TaskChanges(1, 9000))
    gone = await shop.begin("gone", TaskState.DISCARDED)
    for record, words in ((large, "too large for the relay"), (gone, "was discarded")):
        result = await shop.tasks("diff", record.id)
        assert result.out == "" and words in result.complaint


async def test_a_diff_waits_for_the_turn_that_has_answered_and_says_if_another_runs(relay, shop):
    request = await shop.ada.send(shop.channel, "go")
    record = await shop.dev.begin(request, "go")
    await shop.dev.say(request, "Done.")
    variables = variables_for(shop.ada.identity, relay.address)
    async with on_terminal(program("buzz"), "tasks", "diff", record.id, **variables) as terminal:
        await terminal.shows("Waiting for Dev's turn to end", patience=20)
        await shop.dev.update(record, diff=CART, state=TaskState.READY)
        await terminal.shows("+net - discount + tax", patience=20)

    again = await shop.ada.send(shop.channel, "@Dev more", request.id)
    await shop.dev.update(record, state=TaskState.WORKING, request=again.id)
    result = await shop.tasks("diff", record.id)
    assert (result.code, result.out, json.loads(result.err)["notice"]) == (0, CART, "working")


async def test_controls_print_their_result(shop):
    record = await shop.begin("go", diff=CART, ports=(3000,))
    name = record.id[:8]

    assert (await shop.tasks("undo", name, output="table")).out == "Undid “the last turn”.\n"
    assert (await shop.tasks("redo", name)).json["message"] == "Redid “the last turn”."
    assert (await shop.tasks("forward", name)).json["ports"][0]["forwarded_to"] == 43000
    assert (await shop.tasks("discard", name)).json["state"] == "discarded"
    shop.dev.refusal = "There is nothing to undo."
    assert "Dev: There is nothing to undo." in (await shop.tasks("undo", name)).complaint


async def test_sharing_adds_and_removes_readers(relay, shop):
    name, bo = (await shop.begin("go", diff=CART)).id, shop.bo.identity
    await relay.workspace("Cy")

    assert "Cy is not in this task's" in (await shop.tasks("share", name, "--with=Cy")).complaint
    assert "always reads it" in (await shop.tasks("share", name, "--without=me")).complaint
    assert "Give --with" in (await shop.tasks("share", name)).complaint
    for begin, end in (("--with=Bo", "--stop"), ("--with-channel", "--without=Bo")):
        assert (await shop.tasks("share", name, begin)).json["shared_with"] == [bo.key]
        assert (await shop.tasks("diff", name, who=bo)).out == CART
        assert (await shop.tasks("share", name, end)).json["shared_with"] == []
        assert "No task that you can" in (await shop.tasks("diff", name, who=bo)).complaint


async def test_discard_asks_on_a_terminal(relay, shop):
    record = await shop.begin("go", diff=CART)
    variables = variables_for(shop.ada.identity, relay.address)
    for answer, code in (("n", 130), ("y", 0)):
        assert shop.dev.controls == []
        async with on_terminal(program("buzz"), "tasks", "discard", record.id, **variables) as tty:
            await tty.shows("Discard “go”, and its changes to 1 file?", patience=20)
            tty.write(f"{answer}\r")
            assert await asyncio.to_thread(tty.process.wait) == code
    assert len(shop.dev.controls) == 1


async def test_a_stopped_agent_is_named_with_how_to_start_it(shop):
    record = await shop.begin("go", diff=CART)
    await shop.dev.stop()
    result = await shop.tasks("undo", record.id)
    assert result.code == 2
    assert json.loads(result.complaint)["message"] == (
        "Dev did not answer. `buzz --as-me agents start Dev` starts it."
    )
    assert (await shop.tasks("diff", record.id)).out == CART


async def test_an_agent_is_refused(shop):
    record = await shop.begin("go", diff=CART)
    result = await shop.tasks("discard", record.id, who=agent_of(shop.ada.identity))
    assert result.code == 1 and "An agent cannot read or control tasks" in result.complaint
    assert shop.dev.controls == []


@pytest.mark.parametrize(("folder", "warns"), [("shop", False), ("shop/src", True), (".", False)])
async def test_a_diff_warns_where_git_would_apply_only_part(
    shop, tmp_path, monkeypatch, folder, warns
):
    for name in ("shop/.git", "shop/src"):
        (tmp_path / name).mkdir(parents=True)
    task = await shop.begin("tax", diff=CART)
    monkeypatch.chdir(tmp_path / folder)
    done = await shop.tasks("diff", task.id)
    assert done.out == CART and (f"Apply this in {tmp_path / 'shop'}." in done.err) == warns


@pytest.mark.parametrize(("pattern", "warns"), [("*.py", True), ("*.psd", False)])
async def test_a_diff_says_how_to_apply_a_file_in_lfs(shop, tmp_path, monkeypatch, pattern, warns):
    git(write(tmp_path / "shop/.gitattributes", f"{pattern} filter=lfs\n").parent, "init")
    task = await shop.begin("tax", diff=CART)
    monkeypatch.chdir(tmp_path / "shop")
    done = await shop.tasks("diff", task.id)
    assert done.out == CART and ("filter.lfs.required=false apply" in done.err) == warns
