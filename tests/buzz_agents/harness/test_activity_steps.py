"""Each way in which a runtime reports a call gives the same step. Notes, and sharing."""

import asyncio
import random

import msgspec
import pytest

from buzz_agents.config.settings import AgentSettings
from buzz_agents.harness.acp.transcript import Transcript
from buzz_agents.harness.activity import hunks, summaries
from buzz_agents.harness.activity.folders import RuntimePaths
from buzz_agents.harness.activity.log import ActivityLog
from buzz_agents.harness.activity.pages import MAX_STEPS, TurnPages
from buzz_agents.harness.activity.recorder import TurnRecorder
from buzz_agents.harness.activity.secrets import SecretFilter
from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.config import resolve
from buzz_agents.harness.main import buzz_acp
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.output.replaceable import ReplaceablePublisher
from buzz_agents.harness.state.term import LeaseTerm
from buzz_core import patch
from buzz_core.client.live_client import LiveClient
from buzz_core.diff_rows import rows_of
from buzz_core.protocol.agents.approvals import FileChange
from buzz_core.protocol.agents.observer import SessionUpdate
from buzz_core.protocol.chat import messages
from buzz_core.protocol.tasks.activity import ActivityPage
from tests.support.activity import call, command, delta, lines, result, say, steps_of, update
from tests.support.programs import SCRIPTED_RUNTIME, variables_for

BEFORE = "".join(f"line {n}\n" for n in range(1, 41))
OLD, NEW = "line 20\n", "line 20\nnew\n"
AFTER = BEFORE.replace(OLD, NEW)
HUNK = "@@ -18,6 +18,7 @@\n line 18\n line 19\n line 20\n+new\n line 21\n line 22\n line 23"


@pytest.fixture
def config(enrolled, monkeypatch):
    for name, value in variables_for(enrolled.identity, enrolled.owner.relay).items():
        monkeypatch.setenv(name, value)
    line = [f"--agent-command={SCRIPTED_RUNTIME[0]}", f"--workdir={enrolled.folder}"]
    line += ["--sandbox=off", "--session-policy=thread"]
    given = buzz_acp.make_context("buzz-acp", line).params
    return resolve.harness_config(AgentSettings.from_flat(given))


class Turn:
    """A task's: the runtime's paths are those of the owner's folder, and its files are not."""

    def __init__(self, config, folder):
        self.owners, self.checkout = folder / "owners", folder / "checkout"
        for each in (self.owners, self.checkout):
            each.mkdir(parents=True)
        (self.owners / "a.py").write_text(f"the owner's\n{BEFORE}")
        me = config.identity.key
        blank = ActivityPage(agent=me, owner=me, channel="", thread_root=None, turn="0", number=0)
        self.pages, self.told, self.transcript = TurnPages(blank, ()), [], Transcript()
        folders = RuntimePaths(self.owners, self.owners, self.checkout)
        self.recorder = TurnRecorder(self.pages, folders, SecretFilter(config), self.told.append)
        self.recorder.follow(self.transcript)

    def take(self, *steps):
        for step in steps:
            self.transcript.take(msgspec.convert(step["update"], SessionUpdate))

    def steps(self, *steps, has_answer=True):
        self.take(*steps)
        self.recorder.end(has_answer=has_answer)
        pages = [self.pages.take(page) for page in iter(self.pages.next_changed, None)]
        return [x for page in sorted(pages, key=lambda x: x.steps[0].at) for x in page.steps]


@pytest.fixture
def new_turn(config, tmp_path):
    folders = (tmp_path / str(n) for n in range(1000))
    return lambda: Turn(config, next(folders))


def test_a_command_that_exits_with_an_error_has_failed(new_turn):
    streamed = {"terminal_output_delta": {"data": "out\n"}, "terminal_exit": {"exit_code": 3}}
    for ending in (
        result("c", "```\nExit code 3\nout\n```", "failed"),
        result("c", _meta=streamed),
        result("c", "out\n\nCommand exited with code 3", "failed", rawOutput={"exit_code": 3}),
        result("c", "out\n", rawOutput={"metadata": {"exit": 3}}),
        result("c", "out\n<shellId: 1 completed with exit code 3>"),
    ):
        turn = new_turn()
        (step,) = turn.steps(call("c", "execute", {"command": ["bash", "-lc", "make"]}), ending)
        assert (lines([step]), step.output) == ([("command", "make", "failed", "exit 3")], "out")
        assert [x.status for x in turn.told] == ["running", "failed"]


@pytest.mark.parametrize(
    ("printed", "summary"),
    [
        ("14 passed in 0.31s", "14 passed"),
        (
            "== 1 failed, 2 passed, 3 warnings, 2 errors in 61.0s (0:01:01) ==",
            "1 failed, 2 errors, 2 passed",
        ),
        (
            "Ran 5 tests in 0.1s\n\nFAILED (failures=1, skipped=1, expected failures=1)",
            "1 failed, 3 passed, 1 skipped",
        ),
        (
            "Test Suites: 1 failed, 1 total\nTests:       1 failed, 13 passed, 14 total",
            "1 failed, 13 passed",
        ),
        (" Test Files  1 passed (1)\n      Tests  4 passed | 1 skipped (5)", "4 passed, 1 skipped"),
        ("test result: ok. 3 passed; 0 failed; 0 ignored\n" * 2, "6 passed"),
        ("--- FAIL: TestA (0.00s)\n--- PASS: TestB (0.00s)\nFAIL\tx/y\t0.1s", "1 failed, 1 passed"),
        ("ok  \tx/y\t0.1s\nok  \tx/z\t(cached)", "2 packages passed"),
        ("Found 2 errors in 1 file\n3 files in 0.1s", None),
    ],
)
def test_summaries_of_test_runners(printed, summary):
    expected = summary and (summary, "failed" in summary)
    assert summaries.of_tests("make test | tail", printed) == expected
    assert summaries.of_tests("cat old.log", printed) is None


def test_an_edit_has_true_line_numbers_whenever_its_file_is_read(new_turn):
    def diff(old, new, kind):
        return [
            {"type": "diff", "path": path, "oldText": old, "newText": new, "_meta": {"kind": kind}}
        ]

    for is_read_late in (False, True):
        for way in range(6):
            turn = new_turn()
            path = str(turn.owners / "a.py")
            first = (
                call("e", "edit", {"file_path": path, "old_string": OLD, "new_string": NEW}),
                call("e", "edit", {"path": "a.py", "before": OLD, "after": NEW}),
                call("e", "edit", {"path": "a.py", "edits": [{"old_str": OLD, "new_str": NEW}]}),
                call("e", "edit", content=diff(f"{OLD}line 21\n", f"{NEW}line 21\n", "update")),
                call("e", "edit", content=diff(BEFORE, AFTER, "modify")),
                call(
                    "e",
                    "edit",
                    {"file_path": path, "content": AFTER},
                    _meta={"claudeCode": {"toolResponse": {"originalFile": BEFORE}}},
                ),
            )[way]
            (turn.checkout / "a.py").write_text(AFTER if is_read_late else BEFORE)
            turn.take(first)
            (turn.checkout / "a.py").write_text(AFTER)
            (step,) = turn.steps(result("e", "Edited."))
            assert (step.text, step.output, step.added, step.removed) == ("a.py", "", 1, 0), way
            assert step.changes == (FileChange("a.py", HUNK),), (way, is_read_late)


def test_a_file_behind_a_link_or_outside_the_checkout_is_not_read(new_turn):
    turn = new_turn()
    (turn.checkout / "link.py").symlink_to(turn.owners / "a.py")
    (turn.checkout / "folder").symlink_to(turn.owners)
    (outside := turn.owners.parent / "b.py").write_text(BEFORE)
    for path in ("link.py", "folder/a.py", "../b.py", str(outside), "a\0.py"):
        turn.take(call(path, "edit", {"path": path, "old_str": OLD, "new_str": NEW}), result(path))
    assert [x.changes[0].diff for x in turn.steps()] == ["@@ @@\n line 20\n+new"] * 5
    assert [*rows_of("@@ @@\n line 20\n+new")][1:] == [(" ", "line 20", 0, 0), ("+", "new", 0, 0)]


def test_changes_far_apart_in_a_long_file_are_separate_hunks():
    before = "".join(f"line {n}\n" for n in range(30_000))
    after = before.replace("line 5\n", "").replace("line 9000\n", "a\nb\n").replace("e 29990", "x")
    found = hunks.between(before, after)
    assert len(found) < 30 and patch.apply("\n".join(found), before) == after


def test_posts_and_to_do_lists_are_no_calls_unless_they_fail(new_turn):
    post = "buzz messages send --channel c --content hello"
    steps = new_turn().steps(
        call("t", "other", {}, title="todowrite"),
        result("t", rawInput={"todos": [{"content": "Look", "status": "completed"}]}),
        *(call("u", "other", {"todos": "- [x] Look\n- [ ] Fix"}, name="update_todo"), result("u")),
        *(call("v", "other", {"todos": []}, name="mcp__todoist__add_todos"), result("v")),
        *(call("a", "execute", {}, title="Terminal"), result("a", rawInput={"command": post})),
        *(call("b", "other", {}, name="mcp__buzz__send_message"), result("b")),
        *command("c", post, "No such channel", "failed"),
        *command("d", f"{post}; rm x"),
    )
    assert [(x.text, x.status) for x in steps[0].plan] == [("Look", "done"), ("Fix", "pending")]
    assert lines(steps[1:]) == [
        ("tool", "mcp__todoist__add_todos", "done", ""),
        ("command", post, "failed", ""),
        ("command", f"{post}; rm x", "done", ""),
    ]


def test_a_delegation_and_a_tools_error_are_shown_in_words(new_turn):
    job = {"agent": "Dev", "description": "Add a test"}
    (step,) = new_turn().steps(
        call("a", "other", job, name="mcp__buzz__dispatch_task"),
        result("a", "```\n<tool_use_error>No such agent</tool_use_error>\n```", "failed"),
    )
    assert (step.text, step.output) == ("Delegate to Dev: Add a test", "No such agent")


def test_words_are_narration_unless_they_are_posted_as_the_answer(new_turn):
    def texts(*steps, **options):
        return [step.text for step in new_turn().steps(*steps, **options)]

    work, post = command("c", "make"), command("p", "buzz messages send --content hello")
    assert texts(say("<think>Hm</think>First"), *work, say("Last")) == ["First", "make"]
    assert texts(say("First"), *work) == ["make"]
    assert texts(say("First"), *work, *post) == ["First", "make"]
    assert texts(*work, say("Cut off"), has_answer=False) == ["make", "Cut off"]
    void = update("agent_thought_chunk", _meta={"voidsMessage": True})
    assert texts(say("Fir"), void, say("First"), *work, *work, say("x")) == [
        "First",
        "make",
        "make",
    ]


def test_a_turn_past_the_limit_says_so(new_turn):
    steps = new_turn().steps(*(x for n in range(MAX_STEPS + 5) for x in command(str(n), "true")))
    assert len(steps) == MAX_STEPS + 1 and "The rest are not shown" in steps[-1].text


def test_updates_of_any_shape_give_valid_steps(new_turn):
    chance = random.Random(1)
    keys = "command path file_path workdir old_str new_str content edits todos plan oldText newText"

    def value(depth=0):
        plain = [None, True, 2**70, "", "a.py", "/", "..", "~/x", "\ud83d\0", "x" * 300]
        if depth > 1 or chance.random() < 0.7:
            return chance.choice(plain)
        return chance.choice([fields(depth + 1), [fields(depth + 1), value(depth + 1)]])

    def fields(depth=0):
        return {key: value(depth) for key in chance.sample(keys.split(), 4)}

    turn = new_turn()
    for _ in range(3000):
        kind = chance.choice(["edit", "edit", "read", "execute", "search", "other"])
        name = chance.choice([None, "todo"])
        turn.take(
            call("c", kind, chance.choice([fields(), value()]), name=name, content=[fields()]),
            delta("c", value()),
            result("c", content=[fields()], rawOutput=value(), locations=[fields()]),
            update("plan", entries=[fields()]),
        )
    steps = turn.steps()
    assert len(steps) > 2000
    assert msgspec.json.decode(msgspec.json.encode(steps), type=list[type(steps[0])]) == steps


async def test_notes_keep_their_askers_when_a_task_is_shared_and_unshared(
    config, enrolled, bo, relay
):
    cy, outsider = await relay.workspace("Cy"), await relay.workspace("Di")
    await cy.client.create_or_join("lab")
    root = await bo.send(bo.lab, "the root")
    where = {"channel": enrolled.channel.id, "thread_root": root.id}

    async def texts(reader):
        return [step.text for step in await steps_of(reader, enrolled, root.id)]

    async with LiveClient.connect(config.relay, config.identity) as client:
        publisher = Publisher(client=client, term=LeaseTerm(600, "here", None, is_at_launch=True))
        replaceable, background_tasks = (
            ReplaceablePublisher(client=client, publisher=publisher),
            BackgroundTasks(),
        )
        log = ActivityLog(
            config=config,
            client=client,
            publisher=publisher,
            replaceable=replaceable,
            background_tasks=background_tasks,
            granted=lambda request: (),
        )
        sending = asyncio.create_task(replaceable.run())
        log.note(
            **where, checkout="a", text="Set-up", readers=[bo.me], output="no", is_failure=True
        )
        await background_tasks.finish()
        log.note(**where, checkout="b", text="Another task's", readers=[])
        await background_tasks.finish()
        log.note(**where, checkout="a", text="Undid", readers=[])  # It is still on its way.
        await log.reshare(*where.values(), "a", [cy.me, outsider.me])
        await background_tasks.finish()
        assert [await texts(x) for x in (bo, cy, outsider)] == [["Set-up"], ["Set-up", "Undid"], []]
        await log.reshare(*where.values(), "a", [])
        assert [await texts(x) for x in (bo, cy)] == [["Set-up"], []]
        log.erase(messages.retract(root.id).sign(cy.identity.keys))  # It is not theirs to delete.
        await background_tasks.finish()
        sending.cancel()
    first, *others = await steps_of(enrolled.owner, enrolled, root.id)
    assert (first.kind, first.status, first.output, len(others)) == ("note", "failed", "no", 2)
