"""Report a message or a person; time someone out, or ban them."""

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.api.moderation import ModerationApi, ReportGroup
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.workspace import Workspace
from buzz_core.errors import InvalidInput, Refused, UnknownKind, Unsupported
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.chat.presence import PresenceStatus
from buzz_core.protocol.people import moderation
from buzz_core.protocol.people.moderation import ReportType, Resolution
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import one_line
from buzz_tui.screens.common.form import FORM_CELLS, Form, field, focus_on_error, text_input
from buzz_tui.screens.moderation import words
from buzz_tui.widgets.common.choice import Choice
from buzz_tui.widgets.text.markdown import preview_of

_HOUR, _DAY = 3600, 86_400
_TIMEOUTS: dict[int, str] = {600: "10 minutes", _HOUR: "1 hour", _DAY: "1 day", 7 * _DAY: "7 days"}
_BANS: dict[int, str] = {0: "For good", _DAY: "1 day", 7 * _DAY: "7 days", 30 * _DAY: "30 days"}
_IS_PRIVATE = (
    "Admins who are not in here cannot see this message, or who wrote it. "
    "To let them act, report its author and say what happened."
)


class ReportForm(Form[str]):
    AUTO_FOCUS = "Choice"
    ENTER_VISITS_EVERY_FIELD = True

    def __init__(
        self,
        workspace: Workspace,
        member: Profile,
        message: Message | None = None,
        place: Conversation | None = None,
    ) -> None:
        title = "Report this message" if message else f"Report {member.name}"
        super().__init__(title, "Report", "↑↓ choose  enter next  esc cancel")
        self._workspace, self._member, self._message = workspace, member, message
        self._is_private = place is not None and (place.is_direct or place.channel.is_private)
        subjects = {False: "Its author", True: "This message"}
        self._of_message = Choice(subjects, not self._is_private, in_a_row=True)
        self._type = Choice(words.TYPES, ReportType.SPAM)
        self._note = text_input("What happened (optional)")

    def fields(self) -> ComposeResult:
        if self._message:
            quote = one_line(f"{self._member.name}: {preview_of(self._message)}", FORM_CELLS)
            yield Static(Content(quote), classes="lead")
        yield field("Why", self._type)
        if self._is_private:
            yield field("Report", self._of_message)
        yield field("Note", self._note)
        if self._is_private:
            yield Static(_IS_PRIVATE, classes="warning")
        else:
            yield Static("Only the workspace's admins see it, with your name.", classes="note")

    async def submit(self) -> str:
        with focus_on_error(self._note):
            note = checked_text(self._workspace, self._note.value)
        target = self._message.id if self._message and self._of_message.value else None
        report = moderation.report(self._member.key, target, self._type.value, note or "")
        try:
            await self._workspace.client.http.publish(report)
        except UnknownKind:
            raise Unsupported("This relay takes no reports. Write to its owner instead.") from None
        return "Reported. You get a direct message once an admin has decided."


class RestrictForm(Form[str]):
    """A timeout or a ban. With a `case`, it also closes those reports."""

    AUTO_FOCUS = "Choice"
    ENTER_VISITS_EVERY_FIELD = True

    def __init__(
        self, workspace: Workspace, member: Profile, *, bans: bool, case: ReportGroup | None = None
    ) -> None:
        title = f"Ban {member.name} from the workspace?" if bans else f"Time out {member.name}?"
        super().__init__(title, "Ban" if bans else "Time out", "←→ choose  enter next  esc cancel")
        self._workspace, self._member, self._bans, self._case = workspace, member, bans, case
        self._message = case.message if case and case.channel else None
        self._length = Choice(_BANS if bans else _TIMEOUTS, 0 if bans else _HOUR, in_a_row=True)
        self._deletes = Choice({False: "Keep it", True: "Delete it"}, in_a_row=True)
        self._reason = text_input(
            "Logged, and shown to them if it ends (optional)"
            if bans
            else "They are told it (optional)"
        )

    def fields(self) -> ComposeResult:
        if not self._bans:
            effect = "They can still read, but write nothing until it ends."
        elif self._member.owner:
            effect = "Its key is refused at once, wherever it runs. What it wrote stays."
        else:
            effect = "They and their agents are cut off at once. What they wrote stays."
        yield Static(effect, classes="lead")
        yield field("Lasts", self._length)
        if self._message:
            yield field("Message", self._deletes)
        yield field("Reason", self._reason)

    async def submit(self) -> str:
        http, key, name = self._workspace.client.http, self._member.key, self._member.name
        with focus_on_error(self._reason):
            reason = checked_text(self._workspace, self._reason.value)
        until = await http.now() + self._length.value
        if self._bans:
            await http.publish(moderation.ban(key, until if self._length.value else None, reason))
            mark_offline(self._workspace.state, key)
            said = f"Banned {name} from the workspace."
        else:
            await http.publish(moderation.timeout(key, until, reason))
            said = f"Timed out {name} until {words.moment(until)}."
        if self._message and self._deletes.value:
            try:
                deletion = messages.moderate(self._message.channel, self._message.id)
                await ModerationApi(http).in_channel(deletion)
            except Refused as refusal:  # Trying the form again would restrict them twice.
                said += f" The message stays. {refusal}"
        if self._case:
            resolution = Resolution.BAN if self._bans else Resolution.TIMEOUT
            await ModerationApi(http).close(self._case, resolution)
        return said


def checked_text(workspace: Workspace, text: str) -> str | None:
    """Return a note or a reason, or `None` for an empty one."""
    workspace.identity.refuse_own_secret(text)
    if len(text := text.strip()) > moderation.MAX_TEXT_CHARACTERS:
        raise InvalidInput(
            f"That is over {moderation.MAX_TEXT_CHARACTERS:,} characters. Shorten it."
        )
    return text or None


def mark_offline(state: RelayState, member: str) -> None:
    """A member who is cut off, and their agents, get no chance to announce that they have left."""
    people = state.people
    cut_off = {member, *(agent.key for agent in people.agents() if agent.owner == member)}
    state.update_statuses(dict.fromkeys(cut_off, PresenceStatus.OFFLINE))
