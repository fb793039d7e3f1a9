"""Restoring a branch from a repository's screen."""

from tests.support.git import project_on


async def test_a_deleted_branch_is_restored(relay, bo, in_general, tmp_path):
    owner = await relay.peer(bo.identity)
    project = await project_on(relay, tmp_path / "work", owner, bo.general.id)
    await project.push(owner, "main:topic")
    await project.push(owner, ":topic")
    async with in_general(size=(80, 24)) as ada:
        await ada.sees("Bo deleted topic from repository app")
        await ada.press("f4")
        await ada.sees("Clone it")
        await ada.press("enter")
        await ada.sees("Press u to restore")
        await ada.press("u")
        await ada.sees("deleted by Bo")
        await ada.press("enter")
        await ada.sees("Restore topic?")
        await ada.press("enter")
        await ada.sees("Restored topic")
        await ada.press("escape", "escape", "escape")
        await ada.sees("Ada restored topic in repository app")
    assert "refs/heads/topic" in await project.remote()
