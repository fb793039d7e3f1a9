"""Forms for a new repository, issue, comment or status."""

from typing import ClassVar

from rich.text import Text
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
from buzz_tui.screens.common.composer_form import ComposerForm
from buzz_tui.screens.common.form import (
    FORM_CELLS,
    DraftForm,
    Form,
    field,
    focus_on_error,
    text_input,
)
from buzz_tui.storage.window_state import FormDraft
from buzz_tui.theme import palette
from buzz_tui.widgets.room.composer import SafeTextArea
from buzz_tui.widgets.text import review_words, task_words
from buzz_tui.widgets.text.review_words import discussion_of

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
        self._repo, self._state = repo, context.workspace.state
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
        title, text = self._subject.value, self._text.text.rstrip()
        mentioned = await self._mentioned_in(text) if "@" in text else []
        return await self._repo_api.open_issue(self._repo, title, text, labels, mentioned)

    async def _mentioned_in(self, text: str) -> list[str]:
        repo = await self._repo_api.repo(self._repo.id, self._repo.owner)
        channel = self._state.conversations.get(repo.channel or "")
        members = self._state.members_of(channel) if channel else []
        return mentions.resolve(text, members, skip_ambiguous=True)


class CommentForm(ComposerForm[None]):
    def __init__(
        self, context: Context, ticket_state: TicketState, channel: Conversation | None
    ) -> None:
        workspace, title = context.workspace, f"Comment on the {ticket_state.ticket.noun}"
        draft = FormDraft(context.window_state, f"comment:{ticket_state.ticket.id}")
        super().__init__(title, "Send", workspace.state, draft, channel=channel)
        self._workspace, self._ticket_state, self._channel = workspace, ticket_state, channel

    def fields(self) -> ComposeResult:
        yield from self.composer_fields()
        if self._channel:
            words = f"@Name tells a member of #{self._channel.channel.label}."
            yield Static(Content(words), classes="note")

    async def submit(self) -> None:
        workspace = self._workspace
        text = self.written.rstrip()
        members = workspace.state.members_of(self._channel) if self._channel else []
        mentioned = mentions.resolve(text, members, self.picked_members)
        await RepositoryApi(workspace.client.http).comment(self._ticket_state, text, mentioned)


class MergeForm(Form[None]):
    def __init__(self, context: Context, ticket_state: TicketState) -> None:
        super().__init__("Merge the pull request?", "Merge", "enter merge  esc cancel")
        self._workspace, self._ticket_state = context.workspace, ticket_state
        self._remark = text_input("Optional")

    def fields(self) -> ComposeResult:
        ticket_state, state = self._ticket_state, self._workspace.state
        yield Static(Content.styled(ticket_state.ticket.title, "bold"))
        target = ticket_state.ticket.target_branch or "the default branch"
        facts = [Text(f"{ticket_state.version[:10]} into {target}", palette().quiet)]
        facts += review_words.verdicts_of(state, discussion_of(state, ticket_state))
        lines = task_words.flowed(facts, FORM_CELLS)
        yield Static(Content.from_rich_text(Text("\n").join(lines)), classes="lead")
        yield field("Remark", self._remark)

    async def submit(self) -> None:
        repo_api = RepositoryApi(self._workspace.client.http)
        await repo_api.merge(self._ticket_state, self._remark.value.strip())


class StatusForm(Form[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+y", "copy", priority=True)]

    def __init__(self, context: Context, ticket_state: TicketState, status: TicketStatus) -> None:
        repo_api = RepositoryApi(context.workspace.client.http)
        self._merge_command = shell_commands.merge(context, ticket_state)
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
            merge = self._merge_command
            how = "run this" if merge else "save the patch as fix.patch, and run this"
            words = f"To merge, {how} in a clone, on the default branch:\n"
            command = merge or "git am fix.patch && git push"
            yield Static(Content.assemble(words, (command, "$secondary")), classes="lead")
        yield field("Remark", self._remark)

    async def action_copy(self) -> None:
        if self._is_merge:
            patch = self._ticket_state.ticket.event.content
            await self.copy(self._merge_command or patch)

    async def submit(self) -> None:
        remark = self._remark.value.strip()
        await self._repo_api.set_status(self._ticket_state, self._status, remark)
