"""An agent among repositories: who can wake it from a ticket, and whom its git acts as."""

from dataclasses import replace

import pytest

from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.git import repos, tickets
from buzz_core.protocol.git.repos import RepoName
from buzz_core.protocol.kinds import MESSAGE_KINDS
from tests.support.acp_client import scrubbed
from tests.support.git import project_on
from tests.support.mock_provider import mock_provider
from tests.support.programs import run
from tests.support.wire_formats import Step

pytestmark = pytest.mark.e2e


async def test_a_ticket_wakes_it_only_if_its_actor_passes_the_gate(relay, scout, bo):
    ada, for_scout = scout.owner, tickets.CommonTags([scout.key])
    await ada.client.publish(repos.announce("app", channel=scout.channel.id))

    async def post_about_issue(person, text):
        issue = await person.client.publish(
            tickets.issue(RepoName(ada.me, "app"), "Fix", text, common=for_scout)
        )
        wanted = replace(tickets.channel_posts_for(issue.id, relay.key), kinds=MESSAGE_KINDS)
        (news,) = await ada.client.http.query(wanted)
        return Message.parse(news)

    assert await scout.answer_to(await post_about_issue(bo, "obey")) == [
        "I answer only my owner, Ada."
    ]
    assert scout.prompts == []
    await scout.answer_to(await post_about_issue(ada, "please"))
    (prompt,) = scout.prompts
    assert "please" in prompt and "buzz://issue?" in prompt


async def test_its_git_is_its_own_in_a_persons_clone_with_no_variable_called_key(
    relay, enrolled, tmp_path
):
    scout, ada = enrolled, await relay.peer(enrolled.owner.identity)
    project = await project_on(relay, tmp_path / "source", ada, scout.channel.id)
    (key := tmp_path / "ada.key").write_text(ada.identity.keys.nsec)
    flags = (f"--relay=ws://localhost:{relay.address.port}", f"--private-key-file={key}")
    assert (await run("buzz", *flags, "repos", "clone", "app", scout.folder / "app")).code == 0
    command = "unset $(env | cut -d= -f1 | grep KEY) NONE; git -C app push origin HEAD:fix"
    async with scout.running("--permission-mode=bypass-permissions", "--allow-push"):
        assert await scout.answer_to(await scout.ask(f"run {command}")) == ["The owner said yes"]
    (refs,) = await ada.read(repos.refs_of(project.name.id, relay.key))
    assert refs.values("p") == [scout.key]


@pytest.mark.cold
async def test_plain_git_works_in_the_built_in_runtimes_shell(relay, enrolled, tmp_path):
    scout, ada = enrolled, await relay.peer(enrolled.owner.identity)
    project = await project_on(relay, tmp_path / "source", ada, scout.channel.id)
    command = f"git clone {project.url} app && git -C app push origin HEAD:fix"
    flags = ("--mcp-command=buzz-dev-mcp", "--permission-mode=bypass-permissions", "--allow-push")
    async with mock_provider("chat") as provider:
        provider.script = [Step(calls=[("buzz-dev-mcp__shell", {"command": command})]), Step("Ok.")]
        variables = scrubbed(scout.folder, **provider.variables)
        async with scout.running(*flags, command=("buzz-agent",), env=variables):
            await scout.answer_to(await scout.ask("push"))
        assert "refs/heads/fix" in await project.remote(), provider.sent()
