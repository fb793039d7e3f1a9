"""Landing as a pull request, on a host that is neither GitHub nor our relay."""

import hashlib
import shutil
import socket

import pytest

from buzz_agents.landing import branch_status
from buzz_agents.landing.verifying import verified
from buzz_core.errors import BuzzError, Conflict
from buzz_core.protocol.tasks.records import TaskState
from tests.support.pushing import add_remote, changed, commit_in, land, noted, tasks, tip
from tests.support.sandboxed import SECRET, git, write

pytestmark = pytest.mark.e2e

LINK = "https://git.example/ada/shop/-/merge_requests/new?merge_request%5Bsource_branch%5D=one"


async def test_it_gets_the_branch_and_the_thread_gets_the_link_that_it_prints(dev):
    bare = add_remote(dev)
    refusal = write(bare / "hooks/pre-receive", "#!/bin/sh\necho Sign the CLA.; exit 1", 0o755)
    prints = f"#!/bin/sh\necho News: https://git.example/blog; echo '  {LINK}'; rm $0"
    write(bare / "hooks/post-receive", prints, 0o755)
    async with dev.running():
        root = await changed(dev, "echo 1 >one")
        with pytest.raises(BuzzError, match=r"origin refused one: .*Sign the CLA"):
            await land(dev, root, branch="one")
        assert git(bare, "branch", "--list", "one") == "" and not dev.task(root).pull_request

        refusal.unlink()
        first = await land(dev, root, branch="one")
        assert (first.url, first.commit) == (LINK, tip(bare, "one"))
        await noted(dev, root, f"Pushed one to origin. {LINK}")

        await changed(dev, "echo 2 >two", root, 2)
        with pytest.raises(BuzzError, match="Its pull request goes into main"):
            await land(dev, root, into="release")
        assert (await land(dev, root)).url == LINK
        assert tip(bare, "one^") == first.commit


async def test_a_task_closes_once_the_base_has_its_commit_or_all_its_changes(dev):
    bare = add_remote(dev)
    async with dev.running("--poll-interval=1"):
        merged, squashed = [await changed(dev, f"echo 1 >{x}") for x in "ab"]
        first, second = [await land(dev, x) for x in (merged, squashed)]
        git(bare, "clone", ".", clone := bare.with_name("merging"))
        git(clone, "merge", "--no-ff", "--no-edit", first.commit)
        write(clone / "a", "changed since\n")
        git(clone, "commit", "--all", "--message=Later")
        git(clone, "push")
        await dev.task_when(merged, TaskState.LANDED)
        assert not branch_status.is_merged(*dev.checkouts(), second)

        git(clone, "merge", "--squash", second.commit)
        git(clone, "commit", "--message=Squashed")
        git(clone, "push")
        await dev.task_when(squashed, TaskState.LANDED)
        await noted(dev, squashed, "Its pull request was merged into main.")


async def test_a_conflict_with_what_the_owner_has_not_pulled_says_to_pull(dev):
    commit_in(bare := add_remote(dev), "main", "one")
    async with dev.running():
        root = await changed(dev, "echo mine >one")
        with pytest.raises(Conflict, match="pull or push it first") as before:
            await land(dev, root)
        git(dev.folder, "pull", "origin", "main")
        with pytest.raises(Conflict, match="conflicts with origin/main") as after:
            await land(dev, root)
    assert not before.value.agent_can_resolve and after.value.agent_can_resolve
    assert git(bare, "branch") == "* main\n"


async def test_a_remote_that_cannot_be_reached_does_not_give_away_its_token(dev, capsys):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{deaf.getsockname()[1]}/shop.git"
        git(dev.folder, "remote", "add", "origin", f"http://ada:{SECRET}@{place}?token={SECRET}")
        async with dev.running():
            root, settings = await dev.works("echo 1 >one; git config --list; cat .git/config")
            await dev.task_when(root, file_count=1)
            with pytest.raises(BuzzError, match="cannot use the remote origin") as refusal:
                await land(dev, root)
    assert place in str(refusal.value) and "core." in settings
    assert SECRET not in f"{refusal.value}{settings}{capsys.readouterr().out}"


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="Git LFS is not installed")
async def test_a_large_files_contents_are_pushed_with_its_pointer(dev):
    git(dev.folder, "lfs", "install", "--local")
    git(dev.folder, "lfs", "track", "*.bin")
    git(dev.folder, "add", ".")
    git(dev.folder, "commit", "--message=Keep pictures apart")
    bare = add_remote(dev)
    async with dev.running():
        landing = await land(dev, await changed(dev, "echo large >picture.bin"))
    id_ = hashlib.sha256(b"large\n").hexdigest()
    assert f"oid sha256:{id_}" in git(bare, "show", f"{landing.branch}:picture.bin")
    assert (bare / "lfs/objects" / id_[:2] / id_[2:4] / id_).read_text() == "large\n"


async def test_it_adds_to_a_branch_that_others_have_pushed_to_and_drops_nothing(dev):
    bare = add_remote(dev)
    async with dev.running():
        branch = (await land(dev, root := await changed(dev, "echo 1 >one"))).branch
        commit_in(bare, "main", "news")
        git(bare, "clone", f"--branch={branch}", ".", clone := bare.with_name("updating"))
        git(clone, "merge", "origin/main")  # As GitHub's "Update branch" does.
        git(clone, "push")
        updated = tip(bare, branch)
        await changed(dev, "echo again >one; echo 2 >two", root, 2)
        second = await land(dev, root)
        assert tip(bare, f"{branch}^@") == updated
        assert verified(bare, second.commit).facts.landed_by == dev.owner.me

        theirs = commit_in(bare, branch, "typo")
        refused = await tasks(dev, "land", root)
        assert refused.code == 5 and "Someone else has pushed changes to typo" in refused.complaint
        await changed(dev, "echo theirs >typo", root, 3)
        await land(dev, root)
        assert tip(bare, f"{branch}^@") == theirs
        assert git(bare, "diff", "--name-only", "main", branch).split() == ["one", "two", "typo"]
