"""Fetch the closed requests of what is open on screen, for the lines that say how each ended."""

from buzz_core.client.api.approvals import ApprovalApi
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state import notifications
from buzz_core.client.state.conversation import Conversation
from buzz_core.protocol.chat.messages import Message


class AnswerLineLoader:
    def __init__(self, client: LiveClient) -> None:
        self._client = client
        self._fetched: set[str] = set()
        """Threads that are complete, since later answers come live."""
        client.state.listen(self._on_notification)

    async def load(self, conversation: Conversation, thread_root: str | None = None) -> None:
        """With no thread it loads a DM's, where each message to an agent is a request's root."""
        state = self._client.state
        agents = state.own_agents()
        if thread_root:
            roots = {thread_root}
        elif conversation.is_direct and not conversation.members.keys().isdisjoint(agents):
            said = (x for x in conversation.timeline().stored if isinstance(x, Message))
            roots = {x.id for x in said if x.author not in agents}
        else:
            return
        if agents and not state.offline_reason and (roots := roots - self._fetched):
            self._client.sync.apply(*await ApprovalApi(self._client.http).closed(agents, roots))
            self._fetched |= roots

    def _on_notification(self, notification: notifications.Notification) -> None:
        if isinstance(notification, notifications.ConnectionChanged):
            self._fetched.clear()
