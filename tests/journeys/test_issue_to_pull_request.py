"""An issue becomes a pull request, with the real git. Only the agent's model is scripted."""

import pytest

from buzz_core.client.forge import Forge
from buzz_core.client.review import changes_of
from buzz_core.protocol import members, tickets
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.members import Role
from buzz_core.protocol.tickets import Status, Ticket
from tests.support.agent import Scout
from tests.support.git import PLAIN_GIT, project_on

# What a model would type. The scripted runtime gives a script the words that follow its name.
TAKE = """\
set -e
buzz issues show --event "$1" --content-only > task.txt
buzz repos clone "$1" REPOS/app
cd REPOS/app
git switch -c greet
cat ../../task.txt >> README.md
git commit -am 'Greet the reader'
git push -u origin greet
buzz pr open --repo-id "$1" --subject 'Greet the reader' --commit HEAD --body "For $1" --to Ada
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


async def test_an_agent_takes_an_issue_and_loses_its_rights_with_its_owner(relay, scout, tmp_path):
    ada, forge = scout.owner, Forge(scout.owner.lookup.bridge)

    # Bo has a repository in a private channel, where Ada and her agent are members.
    project = await project_on(relay, tmp_path / "source")
    await project.owner.publish(members.add(project.channel, ada.me, Role.MEMBER))
    await project.owner.publish(members.add(project.channel, scout.key, Role.BOT))
    issue = Ticket.parse(await project.owner.publish(tickets.issue(project.name, "Greet", "Hi!\n")))

    # Ada hands the issue over.
    await scout.answer_to(await scout.ask(f"run sh take.sh '{issue.link}'"))

    # The agent has pushed a branch, and opened a pull request in its own name.
    (listed,) = await forge.cases(project.name, [Kind.PULL])
    assert (listed.ticket.author, listed.ticket.branch) == (scout.key, "greet")
    assert (await project.remote())["refs/heads/greet"] == listed.tip.commit

    # Ada reviews it.
    case = await forge.case(listed.ticket.link)
    assert case.status is Status.OPEN and issue.link in case.ticket.event.content
    (changed,) = (await changes_of(case, forge.bridge, tmp_path / "home")).files
    assert changed.path == "README.md" and "+Hi!" in (await changed.diff(10_000))[0]

    # Ada is removed from the channel. Her agent is still in it, and can push no more.
    await project.owner.publish(members.remove(project.channel, ada.me))
    await scout.answer_to(await scout.ask("run sh again.sh"))
    assert "You cannot push" in (scout.folder / "push.txt").read_text()
    assert (await project.remote())["refs/heads/greet"] == listed.tip.commit
