"""A pull request or a patch, as the review screen reads it."""

from collections.abc import Sequence

from buzz_core.client.api.repositories import RepositoryApi, TicketState
from buzz_core.client.api.review import ChangeSet, changes_of
from buzz_core.errors import InvalidInput
from buzz_core.protocol.reviews import Remark
from buzz_core.review.discussion import Discussion
from buzz_tui.context import Context
from buzz_tui.screens.code import shell_commands
from buzz_tui.screens.review.subject import ReviewSubject, WholeChange
from buzz_tui.storage.review_progress import SeenVersion
from buzz_tui.widgets.text import review_words


class TicketSubject(ReviewSubject):
    def __init__(self, context: Context, ticket_state: TicketState, changes: ChangeSet) -> None:
        super().__init__(context)
        self._api = RepositoryApi(context.workspace.client.http)
        self.ticket_state = ticket_state
        self.id, self.title = ticket_state.ticket.id, ticket_state.ticket.title
        self._take(changes)

    @property
    def discussion(self) -> Discussion:
        return review_words.discussion_of(self.state, self.ticket_state)

    @property
    def is_open(self) -> bool:
        return self.ticket_state.is_open

    @property
    def reader(self) -> str:
        return self.state.people[self.ticket_state.ticket.author].name

    async def load(self) -> None:
        await self.refresh()
        self._take(await changes_of(self.ticket_state, self._api.http, self.context.folder))

    async def refresh(self) -> None:
        self.ticket_state = await self._api.get_ticket(self.id)

    async def changes_at(self, look: SeenVersion) -> ChangeSet:
        return await changes_of(
            self.ticket_state, self._api.http, self.context.folder, look.version
        )

    async def send(self, remarks: Sequence[Remark]) -> None:
        if self.state.me in self.ticket_state.proposers and any(x.verdict for x in remarks):
            raise InvalidInput("You proposed this, so the verdict is for others. Choose Comment.")
        await self._api.review(self.ticket_state, remarks)

    def _take(self, changes: ChangeSet) -> None:
        ticket_state = self.ticket_state
        self.changes, self.look = changes, SeenVersion(ticket_state.version)
        self.whole = WholeChange(ticket_state.ticket.event.content, "the patch, for git am")
        if command := shell_commands.check_out(self.context, ticket_state):
            self.whole = WholeChange(command, "the command that checks it out")
