"""What an agent may not do to a repository, by any route."""

import pytest

from buzz_core.client.identity import Identity
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol.git import repos
from buzz_core.protocol.git.repos import Protection
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import Role
from tests.support.git import project_on
from tests.support.relay import agent_of, dated

pytestmark = pytest.mark.e2e

OPT_IN = Protection.checked("refs/heads/main", [repos.AGENTS_MAY_FORCE])


@pytest.fixture
async def project(relay, tmp_path):
    project = await project_on(relay, tmp_path / "work")
    await project.commit()
    await project.push(project.owner, "main")
    return project


@pytest.fixture
async def agent(relay, project):
    return await relay.peer(agent_of(project.owner.identity))


@pytest.fixture
async def agents_project(relay, tmp_path):
    """A repository that an agent announced, and the person who owns that agent."""
    person = await relay.peer()
    channel, agent = await person.create(private=True), await relay.peer(agent_of(person.identity))
    await person.publish(members.add(channel, agent.key, Role.ADMIN))
    project = await project_on(relay, tmp_path / "work", agent, channel)
    await project.commit()
    assert (await project.push(agent, "main")).code == 0
    return project, person


async def assert_main_is_safe(project, peer, why="an agent cannot", attested=True):
    before = await project.remote()
    for ref in ("+main~:main", ":main"):
        assert why in (await project.push(peer, ref, attested=attested)).err
    assert await project.remote() == before


async def test_an_agent_of_the_owner_cannot_rewrite_or_delete_the_default_branch(project, agent):
    await assert_main_is_safe(project, agent)
    await project.add(agent, Role.ADMIN)
    await assert_main_is_safe(project, agent)
    await assert_main_is_safe(project, agent, attested=False)
    assert (await project.push(project.owner, "+main~:main")).code == 0


async def test_an_agent_rebases_its_branch_in_the_push_that_advances_main(project, agent):
    await project.push(agent, "main:topic")
    tip = await project.commit()
    assert (await project.push(agent, "main", "+main~2:topic")).code == 0
    assert (await project.remote())["HEAD"] == tip
    assert (await project.push(agent, ":topic")).code == 0


async def test_an_agent_makes_a_tag_and_cannot_change_it(project, agent):
    assert (await project.push(agent, "main~:refs/tags/v1")).code == 0
    assert "cannot rewrite a tag" in (await project.push(agent, "+main:refs/tags/v1")).err
    assert "cannot delete a tag" in (await project.push(agent, ":refs/tags/v1")).err


async def test_an_agent_that_pushes_first_gains_nothing(relay, project, agent):
    other = await project.owner.publish(repos.announce("other"))
    project.url = repos.Repo.parse(other).name.clone_url(relay.address)
    await project.push(agent, "main:refs/heads/first")
    await project.push(project.owner, "main")
    await assert_main_is_safe(project, agent)
    for ref in ("+main~:first", ":first"):
        assert "the default branch" in (await project.push(agent, ref)).err


async def test_only_a_person_can_opt_in(relay, project, agent):
    member = await project.add(await relay.peer())
    await project.amend(repos.protect, OPT_IN)
    await assert_main_is_safe(project, await relay.peer(agent_of(member.identity)), "role admin")
    assert (await project.push(agent, "+main~:main")).code == 0


async def test_an_agent_cannot_give_itself_the_right(relay, agents_project):
    project, person = agents_project
    agent = project.owner
    assert "only a person" in await agent.refusal(repos.protect(project.announcement, OPT_IN))
    await assert_main_is_safe(project, agent)

    second_key = await project.add(await relay.peer())
    await project.amend(repos.set_maintainers, [second_key.key])
    await assert_main_is_safe(project, second_key, "named by an agent")
    assert (await project.push(person, "+main~:main")).code == 0


async def test_an_opt_in_made_before_a_key_was_known_as_an_agent_counts_for_nothing(relay, project):
    person = await project.add(await relay.peer(), Role.ADMIN)
    await project.amend(repos.protect, OPT_IN)
    attested = Identity(
        project.owner.identity.keys, Attestation.issue(person.identity.keys, project.owner.key)
    )
    await assert_main_is_safe(project, await relay.peer(attested))


async def test_a_bot_with_no_attestation_is_an_agent(relay, tmp_path):
    person, bot = await relay.peer(), await relay.peer()
    channel = await person.create()
    await person.publish(members.add(channel, bot.key, Role.BOT))
    project = await project_on(relay, tmp_path / "work", bot, channel)
    assert "an agent cannot" in (await project.push(bot, ":main")).err


async def test_an_agent_deletes_its_repository_only_once_a_person_has_emptied_it(agents_project):
    project, person = agents_project
    deletion = repos.withdraw(project.announcement)
    assert "cannot delete a repository" in await project.owner.refusal(deletion)
    assert "refs/heads/main" in await project.remote(person)
    assert await person.read(repos.announcements("app"))

    assert (await project.push(person, ":main")).code == 0
    await project.owner.publish(deletion)
    assert not await person.read(repos.announcements("app"))


async def test_an_agent_cannot_show_a_private_repository_to_others(agents_project):
    project, person = agents_project
    unbound = repos.announce("app").replacing(project.announcement.created_at)
    for attempt in (unbound, repos.bind(project.announcement, await person.create("open"))):
        assert "out of a private channel" in await project.owner.refusal(attempt)


async def test_a_removed_persons_agent_cannot_push_through_a_key_that_it_attests(relay, project):
    person = await project.add(await relay.peer())
    agent = await project.add(await relay.peer(agent_of(person.identity)), Role.BOT)
    second_key = await relay.peer(agent_of(agent.identity))
    assert (await project.push(second_key, "main:a")).code == 0
    await project.owner.publish(members.remove(project.channel, person.key))
    assert "cannot push" in (await project.push(second_key, "main:b")).err


@pytest.mark.parametrize("role", [Role.ADMIN, Role.OWNER])
async def test_an_agent_cannot_promote_a_key_that_would_count_as_a_person(
    relay, project, agent, role
):
    await project.add(agent, Role.OWNER)
    fresh, bot = await relay.peer(), await project.add(await relay.peer(), Role.BOT)
    for key in (fresh.key, (await relay.peer(agent_of(fresh.identity))).key):
        assert "ask a person" in await agent.refusal(members.add(project.channel, key, role))
    assert "a bot" in await agent.refusal(members.add(project.channel, bot.key, Role.MEMBER))
    await agent.publish(members.add(project.channel, fresh.key, Role.MEMBER))
    await assert_main_is_safe(project, fresh, "role admin")
    await agent.publish(members.add(await agent.create("own"), project.owner.key, role))


async def test_a_person_does_not_publish_a_repository_by_leaving_its_channel_out(relay, project):
    stranger, bare = await relay.peer(), repos.announce("app", description="New words")
    later = dated(bare, project.announcement.created_at + 5)
    assert "everyone here could read" in await project.owner.refusal(later)
    assert await stranger.read({"kinds": [30617]}) == []
    await project.amend(repos.bind, await project.owner.create("open"))
    await project.owner.publish(later)
