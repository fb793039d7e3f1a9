"""An issue becomes a pull request, with the real git. Only the agent's model is scripted."""

import pytest

from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.protocol.git import tickets
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.relay_info import GIT_RULES
from buzz_tui import key_backup
from tests.support.agent import Scout
from tests.support.git import PLAIN_GIT, project_on
from tests.support.waiting import until
from tests.support.window import window

pytestmark = pytest.mark.e2e

# What a model would type. The link comes on the line after the request.
TAKE = """\
set -e
link=$(cat)
buzz issues show --event "$link" --content-only > task.txt
buzz repos clone "$link" REPOS/app
cd REPOS/app
git switch -c greet
cat ../../task.txt >> README.md
git commit -am 'Greet the reader'
git push -u origin greet
buzz pr open --repo-id "$link" --subject 'Greet the reader' --commit HEAD --to Ada
"""
PUSH_AGAIN = """\
cd REPOS/app
git commit --allow-empty -m More
git push 2> ../../push.txt || true
"""


@pytest.fixture
async def scout(relay, tmp_path, monkeypatch):
    for name in ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM", "GIT_TERMINAL_PROMPT"):
        monkeypatch.setenv(name, PLAIN_GIT[name])
    scout = await Scout.enrol(relay, tmp_path / "work")
    (scout.folder / "take.sh").write_text(TAKE)
    (scout.folder / "again.sh").write_text(PUSH_AGAIN)
    async with scout.running("--permission-mode=bypass-permissions"):
        yield scout


async def test_an_agent_takes_an_issue_and_loses_its_rights_with_its_owner(
    relay, scout, home, tmp_path
):
    # Bo has a repository in a private channel, where Ada and her agent are members.
    project, owner = await project_on(relay, tmp_path / "source"), scout.owner
    await project.owner.publish(members.add(project.channel, owner.me, Role.MEMBER))
    await project.owner.publish(members.add(project.channel, scout.key, Role.BOT))
    issue = await project.owner.publish(tickets.issue(project.name, "Greet", "Hi!\n"))
    key_backup.restore(home, owner.identity.keys)

    async with window(home, relay=relay.address.websocket, channel="code") as ada:
        await ada.sees("Message #code")
        is_announced = ada.workspace.client.relay_info.supports(GIT_RULES)

        async def open_newest(link):
            if is_announced:
                await ada.click(link)
                return
            await ada.press("f4")
            await ada.sees("Clone it")
            await ada.press("enter")
            await ada.sees("Greet")
            await ada.press("enter")

        await open_newest(f"issue {issue.id[:8]}")
        await ada.sees("Issue in app")
        await ada.press("a")
        await ada.pick("Hand the issue to")
        await ada.sees("Hand the issue to Scout")
        await ada.press("ctrl+u")
        await ada.say("run sh take.sh <<END")

        await ada.sees("Scout wants to push to app", "refs/heads/greet: new")
        assert "refs/heads/greet" not in await project.remote()
        await owner.decide(await scout.approval(), allow=True)
        api = RepositoryApi(owner.client.http)
        (case,) = await until(lambda: api.list_tickets(project.name, [Kind.PULL]))
        if is_announced:
            await ada.sees("Scout opened a pull request")
        assert (case.ticket.author, case.ticket.branch) == (scout.key, "greet")
        assert (await project.remote())["refs/heads/greet"] == case.tip.commit

        await open_newest(f"pull request {case.ticket.id[:8]}")
        await ada.sees("Greet the reader", "1 file changed")
        await ada.press("d")
        await ada.sees("README.md", "+ Hi!")

    if not is_announced:  # Buzz's relay goes by the agent's own membership alone.
        return
    # Her agent is still in the channel, and can push no more.
    await project.owner.publish(members.remove(project.channel, owner.me))
    await scout.answer_to(await scout.ask("run sh again.sh"))
    assert "You cannot push" in (scout.folder / "push.txt").read_text()
    assert (await project.remote())["refs/heads/greet"] == case.tip.commit
