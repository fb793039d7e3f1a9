"""Landing and reverting with a real harness, by the commands that an owner runs."""

import asyncio
import json
import os
import signal

import psutil
import pytest

from buzz_agents.landing.verifying import verified
from buzz_core import json_text
from buzz_core.errors import BuzzError
from buzz_core.nostr import Keys
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.tasks.controls import TaskControl
from buzz_core.protocol.tasks.landings import LandingChoice, LandRequest, PlanRequest
from buzz_core.protocol.tasks.receipts import Receipt, WorkStatement
from buzz_core.protocol.tasks.records import TaskState
from tests.support.checkouts import files_in
from tests.support.landing import as_owner, edit, edited, every_byte, review_of
from tests.support.project import until_there
from tests.support.sandboxed import git, write
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


def commit(dev, name, text):
    write(dev.folder / name, text)
    git(dev.folder, "add", name)
    git(dev.folder, "commit", "-m", "Later")


def hold_the_switch(dev):
    """A filter of the owner's stops git as it writes `held`, until the test makes `go`."""
    command = f"touch {dev.logs}/waiting; {until_there(dev.logs / 'go')}; cat"
    git(dev.folder, "config", "filter.hold.smudge", command)
    write(dev.folder / ".git/info/attributes", "held filter=hold\n")


async def test_the_receipt_names_who_did_what_and_no_private_text(dev, relay):
    bea = await relay.workspace("Bea")
    await dev.owner.client.add_member(dev.channel, bea.me, Role.MEMBER)
    commit(dev, ".buzz.toml", '[checks]\ntests = "grep -q new cart.py # privy"\n')
    async with dev.running("--allow-host=privy.example", "--model=small"):
        root, _ = await dev.works(f"{edit(3)}; echo x >privy.txt")
        await dev.task_when(root)
        await dev.control(root, TaskControl.SHARE, bea.me)
        assert (await as_owner(dev, "approve", root.id, "--content=privy", who=bea)).json
        done = await as_owner(dev, "land", root.id, "-m", "Fix the cart")
        assert json.loads(done.out)["state"] == "landed", done.err
    found = verified(dev.folder, "HEAD")
    (part,) = found.facts.work.contributions
    assert (part.agent, part.asked_by, part.sandboxes) == (
        dev.key,
        (dev.owner.me,),
        ("bubblewrap",),
    )
    assert (part.runtimes, part.models) == (("other",), ("small",))
    assert part.granted == {"host": 1, "write": 1}
    assert (found.facts.landed_by, found.approvers) == (dev.owner.me, [bea.me])
    assert found.facts.work.checks == {"tests": True}
    text = git(dev.folder, "cat-file", "commit", "HEAD")
    assert not [x for x in ("privy", "script-", "/", "127.0.0.1", "cart.py", "Bea") if x in text]
    assert not dev.checkouts() and not git(dev.folder, "status", "--porcelain")


async def test_a_conflict_is_handed_over_and_then_lands_and_is_reverted(dev):
    async with dev.running():
        root, _ = await dev.works(edit(3))
        commit(dev, "cart.py", edited(3, by="owner"))
        before = every_byte(dev.folder)
        refused = await as_owner(dev, "land", root.id)
        assert refused.code == 5 and "--update" in refused.complaint
        assert every_byte(dev.folder) == before

        assert (await as_owner(dev, "fix", root.id, "--update")).json
        await dev.task_when(root, conflicts=("cart.py",))
        assert "cart.py" in dev.prompts[-1]
        assert (await as_owner(dev, "land", root.id)).code == 5
        await dev.works("grep -v -e '^[<=>]' -e owner cart.py >x; mv x cart.py", root)
        assert (await as_owner(dev, "land", root.id)).json["state"] == "landed"
        assert (dev.folder / "cart.py").read_text() == edited(3)

        _, said = await dev.works("git log --format=%s | wc -l; git status -s; echo x >next", root)
        assert said.split() == ["3"] and "landed" in dev.prompts[-1]
        assert [x.path for x in (await dev.task_when(root)).changes.files] == ["next"]
        assert (await as_owner(dev, "revert", root.id)).json["state"] == "ready for review"
        assert (dev.folder / "cart.py").read_text() == edited(3, by="owner")
        assert (await as_owner(dev, "revert", root.id)).code == 5


async def test_a_task_says_that_it_conflicts_once_its_rival_has_landed(dev):
    write(dev.folder / "cart.py", edited(15, by="uncommitted"))
    async with dev.running():
        rival, _ = await dev.works(edit(3))
        apart, _ = await dev.works(edit(9))
        root, _ = await dev.works("sed -i 's/^line 3$/other 3/' cart.py")
        await dev.task_when(root)
        await review_of(dev, rival).land(LandingChoice())
        conflict = await until(lambda: dev.task(root).branch_conflict)
        assert (conflict.branch, conflict.paths) == ("main", ("cart.py",))

        # An update would merge in the wrong branch.
        git(dev.folder, "stash")
        git(dev.folder, "switch", "--create", "old", "HEAD~")
        await until(lambda: not dev.task(root).branch_conflict.is_checked_out)
        assert not review_of(dev, root).what_is_wrong() and not dev.task(apart).branch_conflict
        git(dev.folder, "switch", "main")
        await until(review_of(dev, root).what_is_wrong)
        assert (await as_owner(dev, "fix", root.id)).json
        assert not (await dev.task_when(root, conflicts=("cart.py",))).branch_conflict


@pytest.mark.parametrize("then", ["only talks", "is discarded"])
async def test_a_landing_can_be_reverted_whatever_its_thread_does_next(dev, then):
    async with dev.running():
        root, _ = await dev.works(edit(3))
        await dev.task_when(root)
        await review_of(dev, root).land(LandingChoice())
        await dev.works("true" if then == "only talks" else "echo x >next", root)
        if then == "is discarded":
            await dev.control(root, TaskControl.DISCARD)
        await until(lambda: not dev.checkouts())
        assert (await as_owner(dev, "revert", root.id)).json
    assert (dev.folder / "cart.py").read_text() == edited()


async def test_only_the_owners_signature_of_the_harnesss_plan_lands(dev):
    async with dev.running():
        root, _ = await dev.works(edit(3))
        await dev.task_when(root)
        plan = await review_of(dev, root).plan(PlanRequest(LandingChoice()))
        owner, other = dev.owner.identity.keys, Keys.generate()
        statement, before = WorkStatement.signed_in(plan.work), every_byte(dev.folder)
        others = WorkStatement(other.public, plan.tree, plan.task_tree, (), {})

        async def land(signer, work):
            receipt = Receipt.issue(signer, plan.tree, plan.onto, work, ())
            request = json_text.encode(LandRequest(plan.choice, "Land", receipt))
            await dev.control(root, TaskControl.LAND, request)

        for signer, work in [
            (dev.identity.keys, plan.work),
            (other, others.sign(dev.identity.keys)),
            (owner, statement.sign(other)),
        ]:
            with pytest.raises(BuzzError, match="my owner has signed"):
                await land(signer, work)
        await dev.works(edit(9), root)
        with pytest.raises(BuzzError, match="changed since you looked"):
            await land(owner, plan.work)
        assert every_byte(dev.folder) == before
        commit(dev, "later", "")
        with pytest.raises(BuzzError, match="branch has moved"):
            await land(owner, plan.work)


async def test_a_branch_that_moves_after_the_plan_is_planned_for_again(dev):
    hold_the_switch(dev)
    async with dev.running():
        root, _ = await dev.works("echo x >held")
        landing = asyncio.create_task(as_owner(dev, "land", root.id, "-m", "Land"))
        await until((dev.logs / "waiting").exists)
        later = git(dev.folder, "commit-tree", "-p", "HEAD", "-m", "Later", "HEAD^{tree}")
        git(dev.folder, "update-ref", "HEAD", later.strip())
        (dev.logs / "go").touch()
        assert (await landing).json["state"] == "landed"
    assert git(dev.folder, "log", "--format=%s").split() == ["Land", "Later", "Begin"]


async def test_it_lands_though_the_harness_is_killed_part_of_the_way(dev):
    hold_the_switch(dev)
    async with dev.running() as harness:
        root, _ = await dev.works(f"{edit(3)}; echo x >held")
        await dev.task_when(root)
        landing = asyncio.create_task(review_of(dev, root).land(LandingChoice(), "Land"))
        await until((dev.logs / "waiting").exists)
        harness.kill()
        await harness.wait()
        landing.cancel()
    (dev.logs / "go").touch()
    await until(lambda: not (dev.folder / ".git/buzz-landing").exists())
    assert git(dev.folder, "show", "HEAD:cart.py") == edited(3)
    assert not git(dev.folder, "status", "--porcelain")
    async with dev.running():
        task = await dev.task_when(root, TaskState.LANDED)
        assert task.landing.commit == git(dev.folder, "rev-parse", "HEAD").strip()


async def test_it_is_taken_back_at_the_next_start_if_everything_is_killed(dev):
    hold_the_switch(dev)
    before = files_in(dev.folder)
    async with dev.running() as harness:
        root, _ = await dev.works(f"{edit(3)}; echo x >held")
        await dev.task_when(root)
        landing = asyncio.create_task(review_of(dev, root).land(LandingChoice(), "Land"))
        await until((dev.logs / "waiting").exists)
        children = psutil.Process(harness.pid).children()
        (script,) = (x for x in children if x.cmdline()[:2] == ["/bin/sh", "-c"])
        harness.kill()
        await harness.wait()
        os.killpg(script.pid, signal.SIGKILL)
        landing.cancel()
    assert files_in(dev.folder) != before
    (dev.logs / "go").touch()
    async with dev.running():
        await until(lambda: not (dev.folder / ".git/buzz-landing").exists())
        assert files_in(dev.folder) == before
        assert (await as_owner(dev, "land", root.id)).json["state"] == "landed"
    assert not git(dev.folder, "status", "--porcelain")


async def test_what_is_written_to_the_task_while_it_lands_is_kept(dev):
    hold_the_switch(dev)
    async with dev.running():
        root, _ = await dev.works("echo x >held")
        await dev.task_when(root)
        landing = asyncio.create_task(review_of(dev, root).land(LandingChoice()))
        await until((dev.logs / "waiting").exists)
        write(dev.checkouts()[0].work_folder / "late", "x\n")
        (dev.logs / "go").touch()
        assert "stays open" in (await landing).text
        assert (await as_owner(dev, "land", root.id)).json["state"] == "landed"
    assert git(dev.folder, "show", "--name-only", "--format=") == "late\n"


async def test_a_second_agent_in_the_task_is_named_and_learns_that_it_landed(dev, relay):
    other = await dev.colleague(relay, "Other")
    async with dev.running() as harness, other.running():
        root, _ = await dev.works(edit(3))
        # It reports again as its runtime ends, and that would make its record the latest.
        await until(lambda: not psutil.Process(harness.pid).children())
        await other.works(edit(9), root)
        await until(lambda: dev.task(root).latest.agent == other.key)
        await review_of(dev, root).land(LandingChoice())
        parts = verified(dev.folder, "HEAD").facts.work.contributions
        assert [each.agent for each in parts] == [dev.key, other.key]
        await dev.task_when(root, TaskState.LANDED)
    async with dev.running():
        await until(lambda: {x.state for x in dev.task(root).records} == {TaskState.LANDED})
        assert (await as_owner(dev, "revert", root.id)).json
        await dev.works("true", root)
        assert "landed" in dev.prompts[-1] and "discarded" not in dev.prompts[-1]


@pytest.mark.parametrize(
    ("script", "is_kept"),
    [
        ("echo x >>README.md; git stash", True),
        ("git checkout -b other; echo x >x; git add x; git commit -m X; git checkout -", True),
        (
            "echo x >x; git add x; git commit -m X; git branch old; git commit -m Y --allow-empty",
            False,
        ),
    ],
    ids=["stash", "branch", "branch that is merged"],
)
async def test_work_that_is_put_aside_in_the_task_outlives_its_landing(dev, script, is_kept):
    async with dev.running():
        root, _ = await dev.works(f"{script}; {edit(3)}")
        await dev.task_when(root)
        _, done = await review_of(dev, root).land(LandingChoice())
        assert ("a stash or another branch" in done, len(dev.checkouts())) == (is_kept, is_kept)
