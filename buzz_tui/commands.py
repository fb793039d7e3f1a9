"""What the slash commands do to a channel or an agent. Each returns a line of news, or none."""

from buzz_agents.hosting.agents import Agent
from buzz_core.client.conversation import Conversation
from buzz_core.client.workspace import Workspace
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.protocol import mentions, profiles
from buzz_core.protocol.members import Role
from buzz_core.protocol.messages import Message
from buzz_tui.context import Context


async def add(workspace: Workspace, conversation: Conversation, who: str) -> None:
    member = workspace.people[workspace.people.find(who)]
    if member.key in conversation.members:
        raise InvalidInput(f"{member.name} is in #{conversation.channel.label} already.")
    await workspace.add_member(conversation, member.key, Role.BOT if member.owner else Role.MEMBER)


async def open_dm(workspace: Workspace, names: str) -> Conversation:
    return await workspace.open_dm([workspace.people.find(name) for name in names.split(",")])


async def start(context: Context, name: str) -> str:
    agent = _agent_called(context, name)
    await context.agents.start(agent)
    return f"{agent.name} is ready. Mention it with @{agent.name}."


async def stop(context: Context, name: str) -> str:
    agent = _agent_called(context, name)
    await context.agents.stop(agent)
    return f"{agent.name} is stopped. /start {agent.name} brings it back."


def why_unanswered(workspace: Workspace, conversation: Conversation, sent: Message) -> list[str]:
    """Say at once why an agent that a message names is not going to answer it."""
    reasons = []
    for agent in (workspace.people[key] for key in sent.mentions):
        if agent.owner and agent.owner != workspace.me:
            owner = workspace.people[agent.owner].name
            if workspace.people.hears_only_owner(agent.key):
                reasons.append(f"{agent.name} answers only its owner, {owner}.")
        elif agent.owner and not (
            workspace.people.is_present(agent.key) or workspace.offline_reason
        ):
            reasons.append(f"{agent.name} is not running. /start {agent.name} starts it.")
    if conversation.is_direct:
        return reasons
    everyone = [workspace.people[key] for key in workspace.people.records]
    for mention in mentions.find(sent.text, everyone):
        if not any(person.key in conversation.members for person in mention.candidates):
            name = mention.candidates[0].name
            reasons.append(f"{name} is not in this channel. /add {name}, then mention them again.")
    return list(dict.fromkeys(reasons))


def _agent_called(context: Context, name: str) -> Agent:
    agents = context.agents.all()
    for agent in agents:
        if agent.name.casefold() == profiles.clean_name(name).casefold():
            return agent
    yours = ", ".join(agent.name for agent in agents) or "none yet; ctrl+g creates one"
    raise NotFound(f"No agent of that name runs from this machine. Yours: {yours}.")
