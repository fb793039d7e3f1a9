"""Each thread has a checkout, a session and a sandbox of its own."""

import psutil
import pytest

from buzz_core.protocol.agents.sessions import OptionKind
from buzz_core.protocol.compose import compose
from buzz_core.protocol.tasks import controls
from buzz_core.protocol.tasks.records import TaskState
from tests.support.agent import acp_log, skill, write_pack
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.project import state_of, until_there
from tests.support.sandboxed import SECRET, git, sleepers, unique_seconds, write
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


async def test_three_run_side_by_side_with_no_approval_and_a_fourth_waits(dev):
    write(dev.folder / "README.md", "# Shop, not yet committed\n")
    before, go = state_of(dev.folder), dev.logs / "go"
    serve = "import socket, time; s = socket.create_server(('127.0.0.1', 3000)); time.sleep(600)"
    async with dev.running():
        started = [
            await dev.start(
                f'python3 -c "{serve}" & cat README.md; git switch -qc {name}\n'
                f"echo {name} >{name}; touch {dev.logs / name}; {until_there(go)}; ls; kill $!"
            )
            for name in ("one", "two", "three", "four")
        ]
        await until(lambda: all((dev.logs / name).exists() for name in ("one", "two", "three")))
        waiting = await dev.task_when(started[3][0], TaskState.QUEUED)
        assert waiting.latest.reason == "3 tasks are running"
        go.touch()
        for each, name in zip(started, ("one", "two", "three", "four"), strict=True):
            heading, *listed = (await dev.output_of(each)).splitlines()
            assert heading == "# Shop, not yet committed"
            assert set(listed) == {"README.md", "acp.jsonl", "cart.py", name}
            task = await dev.task_when(each[0], file_count=1)
            assert (task.changes.files[0].path, task.latest.branch) == (name, name)
            assert f"+{name}\n" in await dev.diff_of(each[0])
    assert state_of(dev.folder) == before


async def test_it_is_at_the_projects_path_with_ignored_folders_and_no_ignored_files(dev):
    write(dev.folder / ".env", SECRET)
    write(dev.folder / ".venv" / "pyvenv.cfg", "installed\n")
    async with dev.running():
        _, printed = await dev.works("pwd; cat .venv/pyvenv.cfg; echo x >.venv/new; cat .env")
    assert printed.splitlines()[:2] == [str(dev.folder), "installed"] and "No such file" in printed
    assert not (dev.folder / ".venv" / "new").exists()


async def test_one_that_changes_nothing_shows_no_task_and_is_cleaned_away(dev):
    async with dev.running() as harness:
        root, _ = await dev.works("cat cart.py; git log")
        await dev.task_when(root, None)
        await until(lambda: not (dev.checkouts() or psutil.Process(harness.pid).children()))
        assert not dev.owner.state.tasks.all()
        write(dev.folder / "README.md", "Newer\n")
        assert (await dev.works("cat README.md", root))[1] == "Newer\n"
    assert "The checkout is a new one" in dev.prompts[-1] and acp_log(dev.logs, "session/load")


async def test_work_that_is_only_on_another_branch_is_kept(dev):
    async with dev.running() as harness:
        root, _ = await dev.works(
            "git switch -qc try; echo x >idea; git add .; git commit -qm Try; git switch -q -"
        )
        await dev.task_when(root, file_count=0)
        await until(lambda: not psutil.Process(harness.pid).children())
        assert (await dev.works("git show try:idea", root))[1] == "x\n"


async def test_an_idle_one_holds_no_process_and_goes_on_in_its_session(dev):
    seconds = unique_seconds()
    async with dev.running() as harness:
        root, _ = await dev.works(f"echo x >new; setsid sleep {seconds} >/dev/null 2>&1 &")
        await until(lambda: not (psutil.Process(harness.pid).children() or sleepers(seconds)))
        assert (await dev.works("cat new", root))[1] == "x\n"
        task = await until(lambda: (x := dev.task(root)).spend.turns == 2 and x)
    (first, second), (loaded,) = (acp_log(dev.logs, x) for x in ("session/prompt", "session/load"))
    assert first["sessionId"] == second["sessionId"] == loaded["sessionId"]
    assert task.spend.cost > 0
    assert (task.latest.context_used, task.latest.context_size) == (90, 1000)


async def test_a_kill_in_the_middle_of_a_turn_loses_nothing(dev):
    there, go = dev.logs / "there", dev.logs / "go"
    async with dev.running() as harness:
        root, _ = await dev.works("echo 1 >first")
        started = await dev.start(f"echo x >>second; touch {there}; {until_there(go)}", root.id)
        await until(there.exists)
        harness.kill()
        await harness.wait()
    go.touch()
    async with dev.running():
        await dev.output_of(started)
        await dev.task_when(root, file_count=2, added=3)
        await dev.control(root, controls.TaskControl.UNDO)  # Both tries were one request.
        await dev.task_when(root, file_count=1, added=1)
    assert len({each["sessionId"] for each in acp_log(dev.logs, "session/prompt")}) == 1


async def test_its_command_and_its_changes_show_while_it_works(dev):
    call = {"sessionUpdate": "tool_call", "toolCallId": "e", "kind": "execute", "title": "make"}
    call |= {"rawInput": {"command": "make new"}, "status": "in_progress"}
    end = {"sessionUpdate": "tool_call_update", "toolCallId": "e", "status": "completed"}
    async with dev.running():
        root = await dev.play({"update": call}, {"wait": "new"}, {"update": end}, {"wait": "never"})
        await until(lambda: (task := dev.task(root)) and task.latest.doing == "make new")
        write(dev.checkouts()[0].work_folder / "new", "x\n")
        await dev.task_when(root, TaskState.WORKING, file_count=1)


async def test_a_cancel_in_a_thread_is_for_its_task_and_at_the_top_for_all(dev):
    async with dev.running():
        first, second, third = [await dev.busy() for _ in range(3)]
        assert await dev.words(await dev.ask("!cancel", first.id), 1) == ["Cancelled."]
        await dev.task_when(first, None)
        assert dev.task(second).state is dev.task(third).state is TaskState.WORKING
        await dev.ask("!cancel")
        for root in (second, third):
            assert await dev.words(root, 1) == ["My owner cancelled this."]


async def test_a_model_is_chosen_for_one_task_or_for_the_channel(dev):
    def chosen():
        options = acp_log(dev.logs, "session/set_config_option")
        return [x["value"] for x in options if x["configId"] == "model"]

    async with dev.running(command=(*SCRIPTED_RUNTIME, "--claude")):
        tags = controls.request_tags(model="large", comparison="c1")
        asking = compose(dev.channel.channel, dev.owner.me, "@Scout run touch a", mention=[dev.key])
        large = await dev.owner.client.publish(asking.template().with_tags(*tags))
        task = await dev.task_when(large)
        assert (task.latest.model, task.latest.comparison) == ("Large", "c1")
        plain, _ = await dev.works("touch b")
        assert (await dev.task_when(plain)).latest.model == "Small"
        await dev.sessions.ask(
            dev.key,
            "set_option",
            dev.channel.id,
            thread_root=plain.id,
            option=OptionKind.MODEL,
            value="larger",
        )
        await dev.works("touch c", plain)
        await until(lambda: dev.task(plain).latest.model == "Larger")
        await dev.works("touch d")
    assert chosen() == ["large", "larger"]


async def test_a_direct_message_is_one_task_until_another_is_begun(dev):
    dev.channel = await dev.owner.client.open_dm([dev.key])
    await dev.owner.load(dev.channel)
    async with dev.running():
        first, _ = await dev.works("echo 1 >one")
        assert (await dev.works("cat one"))[1] == "1\n"
        assert await dev.answer_to(await dev.ask("!rotate")) == [
            "Your next message here starts a new task."
        ]
        second, printed = await dev.works("echo 2 >two; cat one")
        assert "No such file" in printed
        assert (await dev.works("echo 3 >three; cat one", first))[1] == "1\n"
        await dev.task_when(first, file_count=2)
        await dev.task_when(second, file_count=1)
    one, again, two, back = (each["sessionId"] for each in acp_log(dev.logs, "session/prompt"))
    assert one == again == back != two


async def test_a_project_is_set_up_once_and_that_is_no_change(dev):
    setup = f"echo $PWD >>{dev.logs}/set-up; mkdir out; echo built >out/app; echo 1 >lock"
    write(dev.folder / ".buzz.toml", f"setup = '{setup}'\n")
    async with dev.running():
        root, printed = await dev.works("cat out/app; echo x >new")
        await dev.works("true", root)
        assert printed == "built\n" and "lock" not in await dev.diff_of(root)
        assert (dev.logs / "set-up").read_text() == f"{dev.folder}\n"
        write(dev.folder / ".buzz.toml", "setup = 'echo no compiler; false'\n")
        await dev.works("true")
        assert "set-up command failed" in dev.prompts[-1] and "no compiler" in dev.prompts[-1]
        write(dev.folder / ".buzz.toml", "setup = [")
        (reason,) = await dev.answer_to(await dev.ask("say hello"))
        assert ".buzz.toml" in reason


@pytest.mark.parametrize("why", ["chosen", "no git"])
async def test_in_place_it_asks_and_has_one_turn_at_a_time(dev, why):
    if why == "no git":
        (dev.folder / ".git").rename(dev.logs / "git")
    async with dev.running("--agents=3", *(["--work-in=place"] if why == "chosen" else [])):
        first, second = await dev.start("echo 1 >one"), await dev.start("echo 2 >two")
        for started in (first, second):
            assert (await dev.approval()).thread_root == started[0].id
            assert len(dev.prompts) == 1 + (started is second)
            await dev.decide(allow=True)
        await dev.output_of(second)
    assert (dev.folder / "one").exists() and not (dev.checkouts() or dev.task(first[0]))


async def test_with_no_sandbox_a_task_has_its_own_path_and_asks(dev):
    write(dev.folder / ".buzz.toml", f"setup = 'touch {dev.logs}/set-up'\n")
    before = state_of(dev.folder)
    async with dev.running("--sandbox=off"):
        started = await dev.start("echo x >new; pwd")
        await dev.task_when(started[0], TaskState.NEEDS_YOU)
        await dev.decide(allow=True)
        assert await dev.output_of(started) == f"{dev.checkouts()[0].work_folder}\n"
        assert "+x" in await dev.diff_of(started[0])
    assert state_of(dev.folder) == before and not (dev.logs / "set-up").exists()
    assert "has not been run" in dev.prompts[0]


async def test_a_grant_for_the_project_does_not_open_the_owners_own_folder(dev):
    write(dev.folder / ".env", SECRET)
    before = state_of(dev.folder)
    grants = (f"--allow-write={dev.folder}", f"--allow-read={dev.folder / '.env'}")
    async with dev.running(*grants):
        _, printed = await dev.works("echo x >>cart.py; cat .env")
    assert SECRET not in printed and state_of(dev.folder) == before
    assert git(dev.folder, "status", "--short") == ""


async def test_a_closing_text_is_posted_though_another_task_has_posted_meanwhile(dev):
    text = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "Mine"}}
    async with dev.running():
        slow = await dev.play({"wait": str(dev.logs / "go")}, {"update": text}, {"end": {}})
        await until(lambda: dev.prompts)
        assert await dev.words(await dev.ask("say Theirs"), 1) == ["Theirs"]
        (dev.logs / "go").touch()
        assert await dev.answer_to(slow) == ["Mine"]


async def test_a_path_that_a_task_has_added_completes_in_its_thread(dev):
    async def paths(root):
        wanted = {"thread_root": root, "value": "car"}
        return (await dev.sessions.ask(dev.key, "complete_path", dev.channel.id, **wanted)).paths

    async with dev.running():
        root, _ = await dev.works("touch cards.py")
        assert (await paths(root.id), await paths(None)) == (("cards.py", "cart.py"), ("cart.py",))


async def test_a_personas_skills_are_beside_the_owners_and_not_in_the_project(dev, tmp_path):
    write(dev.folder / ".git/info/exclude", ".claude/\n")
    for name in ("forms", "triage"):
        write(dev.owners_home / f".claude/skills/{name}/SKILL.md", f"The owner's {name}\n")
    pack = write_pack(tmp_path / "crew", {"scout": {}}, skill("triage", "The persona's triage"))
    before, claude = state_of(dev.folder), (*SCRIPTED_RUNTIME, "--claude")
    for flags, whose in (([], "owner"), ([f"--persona-pack={pack}"], "persona"), ([], "owner")):
        async with dev.running(*flags, command=claude):
            _, found = await dev.works("tail -qn1 ~/.claude/skills/*/SKILL.md; git status --short")
        assert found.splitlines() == ["The owner's forms", f"The {whose}'s triage"]
    assert state_of(dev.folder) == before
