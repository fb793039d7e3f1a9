"""Tasks in the channel, the sidebar and the list, with a stand-in for their agent."""

from msgspec.structs import replace

from buzz_agents.hosting.own_relay import own_keys
from buzz_core.client.identity import Identity
from buzz_core.protocol.agents.approvals import ApprovalKind, ApprovalStatus
from buzz_core.protocol.agents.permits import Permit, PermitKind
from buzz_core.protocol.agents.questions import FieldType, QuestionField
from buzz_core.protocol.agents.sessions import OptionKind, SessionOption, SessionState
from buzz_core.protocol.reviews import Remark, Verdict
from buzz_core.protocol.tasks.activity import StepKind, StepStatus
from buzz_core.protocol.tasks.records import TaskState
from buzz_core.protocol.tasks.reviews import TaskRemark
from buzz_tui.widgets.common import consent_text
from tests.support.asking import Asker
from tests.support.programs import program
from tests.support.tasks import TaskAgent, diff_of, step
from tests.support.terminal import on_terminal
from tests.support.waiting import until

READY, DIFF = TaskState.READY, diff_of("cart.py", "old", "new")


async def test_a_short_answer_is_read_in_the_channel(with_stand_in):
    async with with_stand_in() as ada:
        request = await ada.ask("which port?")
        await ada.dev.begin(request, "Which port?", state=None)
        await ada.dev.say(request, "It is 8080.")
        await ada.sees("╰ Dev: It is 8080.")
        await until(lambda: not ada.general.unread() and not ada.workspace.needs.all())
        assert "reply" not in ada.text and "TASKS" not in ada.text
        await ada.dev.say(request, "Or these:\n- 8081\n- 8082")
        await ada.sees("╰ 2 replies · Dev:", "• 8082")
        await ada.dev.say(request, "one\ntwo\nthree\nfour")
        await ada.sees("╰ 3 replies · Dev: one two three four")
        await ada.dev.say(request, f"⟦you⟧ {'word ' * 40}end")
        await ada.sees("╰ 4 replies · Dev: [you] word", "word end")


async def test_both_tasks_warn_of_an_overlap_until_one_is_closed(with_stand_in):
    async with with_stand_in(size=(160, 45)) as ada:
        await ada.dev.begin(await ada.ask("tax"), "Tax", READY, DIFF)
        codes = await ada.dev.begin(await ada.ask("codes"), "Codes", READY, DIFF)
        await until(lambda: ada.text.count("+1 −1 · overlaps") == 2)
        await ada.click("✓ Codes")
        await ada.sees("! “Tax” changes the same lines of cart.py")
        await ada.click("✓ Tax")
        await ada.sees("! “Codes” changes the same lines of cart.py")
        await ada.dev.update(codes, state=TaskState.DISCARDED)
        await ada.sees("╰ × Discarded")
        assert "overlaps" not in ada.text and "same lines" not in ada.text


async def test_tasks_that_begin_alike_are_told_apart_in_the_sidebar(with_stand_in):
    async with with_stand_in(size=(80, 24)) as ada:
        for title in ("make the error clearer", "make the error shorter", "make a release now"):
            await ada.dev.begin(await ada.ask("go"), title, READY, DIFF)
        await ada.sees("✓ …clearer", "✓ …shorter", "✓ make a rele…")


async def test_the_header_has_conflicts_reasons_and_ports(with_stand_in):
    async with with_stand_in() as ada:
        request = await ada.ask("merge")
        record = await ada.dev.begin(request, "Merge", READY, DIFF)
        await ada.press("ctrl+t")
        await ada.say("/forward")
        await ada.sees("Nothing listens")
        changes = replace(record.changes, conflicts=("cart.py", "tax.py"))
        failed = {"state": TaskState.FAILED, "reason": "The disk is full."}
        await ada.dev.update(record, changes=changes, ports=(3000, 5173), **failed)
        await ada.say("/forward 70000")
        await ada.sees("A port is a number")
        await ada.press("ctrl+u")
        await ada.say("/forward")
        await ada.pick("Forward which port?", "5173")
        await ada.sees("http://127.0.0.1:45173")
        ada.run(ada.app.clear_notifications)
        await ada.sees("port 5173 → localhost:45173", "port 3000", "Merge · Dev · failed")
        await ada.sees("The disk is full.", "✗ Conflicts in cart.py and 1 more file")
        await ada.dev.say(request, "The disk is full.")
        await ada.sees("Dev ⟦agent⟧")
        assert ada.text.count("The disk is full.") == 1
        ada.dev.refusal = "That [/] is busy."
        await ada.say("/undo")
        await ada.sees("Dev: That [/] is busy.")


async def test_the_list_is_by_need_with_jobs_under_their_thread(with_stand_in):
    async with with_stand_in() as ada:
        await ada.press("f5")
        await ada.sees("No task is open.", "mention an agent")
        ship = await ada.ask("ship")
        await ada.dev.begin(ship, "Ship it")
        for number in range(9):
            await ada.dev.begin(await ada.ask("wait"), f"Wait {number}", TaskState.QUEUED)
        await ada.dev.begin(await ada.ask("tax"), "Tax", READY, DIFF)
        await ada.dev.begin(ship, "Write notes", TaskState.NEEDS_YOU, id="a" * 64)
        await ada.sees("1 needs you · 1 ready for review · 1 working · 9 queued", "╰ ! Write notes")
        rows = [ada.where(title)[1] for title in ("Ship it", "Write notes", "✓ Tax", "Wait")]
        assert rows == sorted(rows) and "…" not in ada.text
        await ada.press("escape")
        await ada.sees("+ 8 more", "12 tasks")
        await ada.click("8 more")
        await ada.press("j", "enter")
        await ada.sees("Ship it · Dev · working")


async def test_the_list_has_reviews_the_key_to_share_and_a_way_to_the_inbox(
    with_stand_in, ada_on, bo
):
    async with with_stand_in() as ada:
        request = await ada.ask("tax")
        record = await ada.dev.begin(request, "Tax", READY, DIFF, shared_with=(bo.me,))
    await until(lambda: bo.state.tasks.all())
    remark = Remark(version=record.changes.tree, verdict=Verdict.APPROVED)
    signed = TaskRemark.sign(bo.identity.keys, record.review_subject, remark, "0" * 64)
    await bo.tasks.pass_on(bo.state.tasks.all()[0], [signed])
    async with ada_on(size=(80, 24)) as ada:
        await ada.press("f5")
        await ada.sees("✓ approved by Bo", "L land  S share")
        await ada.press("ctrl+y")
        await ada.sees("Inbox")
        await ada.press("f5")
        await ada.sees("1 ready for review")
        await ada.press("ctrl+y", "enter")
        await ada.sees("Tax · Dev · ready for review")


async def test_a_thread_stays_its_own_after_a_denial(relay, with_stand_in, monkeypatch):
    monkeypatch.setattr(consent_text, "REACTION_SECONDS", 0)
    async with with_stand_in() as ada:
        asker = Asker(ada.dev.client.http, ada.workspace.me)
        options = {OptionKind.MODEL: "Opus", OptionKind.MODE: "Manual"}
        ada.dev.session = SessionState(
            {kind: SessionOption(name, ()) for kind, name in options.items()}, asks=True
        )
        digest, fetch = await ada.ask("pick a digest"), await ada.ask("fetch it")
        await asker.asks(digest, "Which digest?", kind=ApprovalKind.QUESTION)
        await asker.asks(fetch, "curl it")
        record = await ada.dev.begin(fetch, "Fetch", TaskState.NEEDS_YOU)
        await ada.click("! Fetch")
        await ada.sees("curl it")
        await ada.press("ctrl+r")
        await ada.answer("n")
        await ada.dev.update(record, state=None)
        await ada.sees("Fetch  Dev · no changes", "! Dev asks in another thread", "Dev · Opus")
        assert "Manual" not in ada.text
        assert "Which digest?" not in ada.text and ada.app.focused is ada.panes.thread.composer


async def test_a_question_is_said_once_with_its_answer_after_a_restart(with_stand_in, ada_on):
    async with with_stand_in() as ada:
        asker = Asker(ada.dev.client.http, ada.workspace.me)
        request, field = await ada.ask("pick one"), QuestionField("d", FieldType.TEXT, "Digest")
        steps = (step(StepKind.TOOL, "Which digest?"), step(StepKind.COMMAND, "make"))
        await ada.dev.did(request, *(replace(x, status=StepStatus.DONE) for x in steps))
        asked = await asker.asks(
            request, "Which digest?", kind=ApprovalKind.QUESTION, fields=(field,)
        )
        await ada.workspace.decide(asked, allow=True, answers={"d": "SHA-256"})
        await asker.record(asked, outcome=ApprovalStatus.ALLOWED)
    async with ada_on() as ada:
        await ada.click("pick one", times=2)
        await ada.sees("✓ Answered: Which digest? · “SHA-256”", "▸ make")
        assert ada.text.count("Which digest?") == 1


async def test_closed_tasks_are_there_after_a_restart(with_stand_in, ada_on):
    async with with_stand_in() as ada:
        await ada.workspace.client.create_channel("other", private=False)
        await ada.dev.begin(await ada.ask("tax"), "Tax", TaskState.DISCARDED, DIFF)
    async with ada_on() as ada:
        await ada.sees("╰ × Discarded")
    async with ada_on(channel="other") as ada:
        await until(lambda: ada.panes.is_ready)
        await ada.press("f5")
        await ada.sees("No task is open.")
        await ada.press("c")
        await ada.sees("× Tax")
        await ada.press("u")
        await ada.sees("This task was discarded.")


async def test_anothers_task_can_only_be_read(relay, bo, in_general):
    async with in_general() as ada:
        general = ada.workspace.state.named("general")
        kit = await TaskAgent.join(relay, bo, bo.general, "Kit")
        await until(lambda: kit.key in general.members)
        request = await ada.workspace.send(general, "tax, please")
        await kit.begin(request, "Tax", TaskState.NEEDS_YOU, DIFF)
        await ada.press("f5")
        await ada.sees("Needs Bo", "Bo's Kit", "enter open  d review  c closed")
        for key in ("L", "F", "R", "x", "u", "r", "S", "f", "$", "E", "f8"):
            ada.run(ada.app.clear_notifications)
            await ada.stops_seeing("Only its owner")
            await ada.press(key)
            await ada.sees("Only its owner, Bo")
        await ada.press("d")
        await ada.sees("1 + new")
        assert not kit.controls


async def test_in_a_task_d_is_the_diff_and_the_delete_key_deletes(with_stand_in):
    async with with_stand_in() as ada:
        await ada.say("/diff")
        await ada.sees("There is no task here.")
        await ada.press("ctrl+u")
        await ada.dev.begin(await ada.ask("tax"), "Tax", READY, DIFF)
        await ada.sees("╰ ✓ Ready")
        await ada.press("up", "d")
        await ada.sees("Delete this message")
        await ada.press("escape", "enter", "up", "d")
        await ada.sees("r comment")
        await ada.press("escape", "delete")
        await ada.sees("Delete this message")


async def test_a_comparison_is_two_requests_with_one_tag(with_stand_in, relay):
    async with with_stand_in() as ada:
        await ada.say("/compare")
        for text, complaint in (("", "Write what both"), ("add codes", "These two are the same")):
            await ada.sees("Request")
            await ada.type(text)
            await ada.press("ctrl+s")
            await ada.sees(complaint)
        await ada.press("escape")
        await TaskAgent.join(relay, ada.workspace, ada.general, "Kit")
        await ada.say("/compare ask @Kit")
        await ada.press("ctrl+s")
        await ada.sees("Leave out @Kit")
        await ada.press("ctrl+u")
        await ada.type("add codes")
        await ada.press("ctrl+s")
        await until(lambda: len(ada.general.roots_with_agents()) == 2)
        posts = [ada.general.timeline()[n].message for n in (-2, -1)]
        assert [post.text for post in posts] == ["@Dev add codes", "@Kit add codes"]
        events = [ada.workspace.signed_events(ada.general, post)[0] for post in posts]
        [comparison] = {event.value("comparison") for event in events}
        assert comparison and not any(event.value("model") for event in events)


async def test_the_line_says_what_an_approval_asks_and_no_clock_runs(with_stand_in):
    async with with_stand_in() as ada:
        request = await ada.ask("bump it")
        await ada.dev.begin(request, "Bump", TaskState.NEEDS_YOU)
        await ada.dev.did(request, step(StepKind.COMMAND, "pip list", status=StepStatus.RUNNING))
        host = (Permit(PermitKind.HOST, "example.org"),)
        await Asker(ada.dev.client.http, ada.workspace.me).asks(
            request, "For a wheel", permits=host
        )
        await ada.sees("╰ ! Wants to reach example.org")
        await ada.press("ctrl+t")
        await ada.sees("Bump · Dev · needs you", "waiting")
        assert ada.text.count("ants to reach") == 1 and not ada.panes.thread.timeline._tick


async def test_a_shell_that_cannot_open_leaves_its_reason_to_be_read(relay, home):
    me = await relay.workspace("Ada", Identity(own_keys(home)))
    general = await me.client.create_or_join("general")
    await me.load(general)
    dev = await TaskAgent.join(relay, me, general)
    await dev.begin(await me.send(general, "@Dev tax"), "Tax", READY, DIFF)
    async with on_terminal(program("buzz-tui"), "--relay", relay.address.websocket) as terminal:
        await terminal.shows("Ready")
        terminal.write("\x1b[15~")
        await terminal.shows("shell")
        for key in "$E":
            since = len(terminal.output)
            terminal.write(key)
            await terminal.shows("Press enter to go back.", since)
            assert b"Traceback" not in terminal.output
            since = len(terminal.output)
            terminal.write("\n")
            await terminal.shows("1 ready for review", since)


async def test_a_reviewed_task_still_names_the_agent_that_began_it(with_stand_in, relay):
    async with with_stand_in() as ada:
        request = await ada.ask("add tax")
        first = await ada.dev.begin(request, "Tax", READY, DIFF)
        rev = await TaskAgent.join(relay, ada.workspace, ada.general, "Rev")
        same = {"checkout": first.checkout, "created_at": first.created_at + 1}
        review = await rev.begin(request, "Tax", **same)
        await ada.press("ctrl+t")
        await ada.sees("Tax · Rev · working")
        await rev.update(review, diff=DIFF, state=READY)
        await ada.sees("Tax · Dev, Rev · ready for review")
