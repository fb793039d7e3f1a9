"""Forms for a new repository, issue, comment or status."""

from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.api.repositories import RepositoryApi, TicketState
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.workspace import Workspace
from buzz_core.errors import InvalidInput
from buzz_core.protocol.git.repos import RepoName
from buzz_core.protocol.git.tickets import TicketStatus
from buzz_core.protocol.people import mentions
from buzz_tui.context import Context
from buzz_tui.screens.code import shell_commands
from buzz_tui.screens.common.form import DraftForm, Form, field, focus_on_error, text_input
from buzz_tui.settings import hint
from buzz_tui.storage.window_state import FormDraft
from buzz_tui.widgets.room.completion import Completer
from buzz_tui.widgets.room.composer import Composer, SafeTextArea

_STATUS_VERBS = {TicketStatus.OPEN: "Reopen", TicketStatus.CLOSED: "Close"}


class RepositoryForm(Form[RepoName]):
    ENTER_VISITS_EVERY_FIELD = True

    def __init__(self, workspace: Workspace, conversation: Conversation) -> None:
        title = f"New repository in #{conversation.channel.label}"
        super().__init__(title, "Create", "enter next  esc cancel")
        self._workspace, self._conversation = workspace, conversation
        self._id_box = text_input("Letters, digits, dots and dashes, like web-app")
        self._about = text_input("Optional")

    def fields(self) -> ComposeResult:
        yield from (field("Name", self._id_box), field("About", self._about))
        is_private = self._conversation.channel.is_private
        readers = "Only the channel's members" if is_private else "Everyone in the workspace"
        yield Static(f"{readers} can read it. Its news comes to the channel.", classes="note")

    async def submit(self) -> RepoName:
        repo_api = RepositoryApi(self._workspace.client.http)
        about = self._about.value.strip()
        with focus_on_error(self._id_box):
            await self._workspace.client.join(self._conversation)
            return await repo_api.create(self._id_box.value.strip(), about, self._conversation.id)


class IssueForm(DraftForm[str]):
    ENTER_VISITS_EVERY_FIELD = True

    def __init__(self, context: Context, repo: RepoName) -> None:
        draft = FormDraft(context.window_state, f"issue:{repo.owner}:{repo.id}")
        super().__init__(f"New issue in {repo.id}", "Open", "tab next  ^s open  esc later", draft)
        self._repo_api = RepositoryApi(context.workspace.client.http)
        self._repo = repo
        subject, labels, self._start, *_ = [*draft.text.split("\n", 2), "", ""]
        self._subject = text_input("What is wrong, or wanted", subject)
        self._text = SafeTextArea("Details, in Markdown")
        self._labels = text_input("Optional, with commas between", labels)

    def on_mount(self) -> None:
        self._text.set_draft(self._start)

    @property
    def written(self) -> str:
        return "\n".join((self._subject.value, self._labels.value, self._text.text))

    def fields(self) -> ComposeResult:
        yield field("Title", self._subject)
        yield field("Text", self._text)
        yield field("Labels", self._labels)

    async def submit(self) -> str:
        if not self._subject.value.strip():
            self._subject.focus()
            raise InvalidInput("An issue needs a title. Say in one line what it is about.")
        labels = [*filter(None, map(str.strip, self._labels.value.split(",")))]
        return await self._repo_api.open_issue(
            self._repo, self._subject.value, self._text.text.rstrip(), labels
        )


class CommentForm(DraftForm[None]):
    AUTO_FOCUS = "Composer"

    def __init__(
        self, context: Context, ticket_state: TicketState, channel: Conversation | None, start: str
    ) -> None:
        keys = f"enter send  {' '.join(hint('newline', 'new line'))}  esc later"
        workspace = context.workspace
        draft = FormDraft(context.window_state, f"comment:{ticket_state.ticket.id}", start)
        super().__init__(f"Comment on the {ticket_state.ticket.noun}", "Send", keys, draft)
        self._workspace, self._ticket_state, self._channel = workspace, ticket_state, channel
        self._composer = Composer(Completer(workspace.state, channel))
        self._picked_members: frozenset[str] = frozenset()
        is_begun = start.strip() in draft.text
        self._start = draft.text if is_begun else f"{draft.text}\n{start}".lstrip("\n")

    def on_mount(self) -> None:
        self._composer.set_draft(self._start)

    @property
    def written(self) -> str:
        return self._composer.text

    def fields(self) -> ComposeResult:
        yield from (self._composer, self._composer.suggestions)
        if self._channel:
            words = f"@Name tells a member of #{self._channel.channel.label}."
            yield Static(Content(words), classes="note")

    async def submit(self) -> None:
        workspace = self._workspace
        text = self.written.rstrip()
        members = workspace.state.members_of(self._channel) if self._channel else []
        mentioned = mentions.resolve(text, members, self._picked_members)
        await RepositoryApi(workspace.client.http).comment(self._ticket_state, text, mentioned)

    @on(Composer.Submitted)
    def _entered(self, event: Composer.Submitted) -> None:
        self._composer.set_draft(event.text)
        self._picked_members |= event.chosen
        self.action_submit()


class StatusForm(Form[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+y", "copy", priority=True)]

    def __init__(
        self, repo_api: RepositoryApi, ticket_state: TicketState, status: TicketStatus
    ) -> None:
        word, noun = status.word_for(ticket_state.ticket.event.kind), ticket_state.ticket.noun
        verb = _STATUS_VERBS.get(status, f"Mark {word}")
        title = f"Mark the {noun} {word}?" if status is TicketStatus.DONE else f"{verb} the {noun}?"
        self._is_merge = status is TicketStatus.DONE and ticket_state.has_changes
        copied = "command" if ticket_state.tip else "patch"
        copy = f"^y copy the {copied}  " if self._is_merge else ""
        super().__init__(title, verb, f"enter {verb.lower()}  {copy}esc cancel")
        self._repo_api, self._ticket_state, self._status = repo_api, ticket_state, status
        self._remark = text_input("Optional")

    def fields(self) -> ComposeResult:
        yield Static(Content.styled(self._ticket_state.ticket.title, "bold"), classes="lead")
        if self._is_merge:
            warning = "This only sets the status. It does not merge the code."
            yield Static(warning, classes="warning")
            merge = shell_commands.merge(self._ticket_state)
            how = "run this" if merge else "save the patch as fix.patch, and run this"
            words = f"To merge, {how} in a clone, on the default branch:\n"
            command = merge or "git am fix.patch && git push"
            yield Static(Content.assemble(words, (command, "$secondary")), classes="lead")
        yield field("Remark", self._remark)

    async def action_copy(self) -> None:
        if self._is_merge:
            patch = self._ticket_state.ticket.event.content
            await self.copy(shell_commands.merge(self._ticket_state) or patch)

    async def submit(self) -> None:
        remark = self._remark.value.strip()
        await self._repo_api.set_status(self._ticket_state, self._status, remark)
