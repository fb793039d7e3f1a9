"""Land a task: where it goes, what to know first, and the commit's message."""

from collections.abc import Iterator
from typing import ClassVar

from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.state import task_progress
from buzz_core.client.sync.task_review import ChecksFailed, LandingConflict, TaskReview
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.protocol.tasks.landings import (
    Destination,
    LandingChoice,
    LandingPlan,
    PlanRequest,
    checked_message,
)
from buzz_core.text import counted, one_line
from buzz_tui.screens.common.composer_form import ComposerForm
from buzz_tui.screens.common.form import FORM_CELLS, field, text_input
from buzz_tui.settings import key_of
from buzz_tui.storage.window_state import FormDraft, WindowState
from buzz_tui.theme import palette
from buzz_tui.widgets.common.choice import Choice
from buzz_tui.widgets.text import review_words, task_words
from buzz_tui.widgets.text.changes import shorten_path
from buzz_tui.widgets.text.task_words import quoted

_NAMED_FILES = 3
_STOPPED = "Nothing has landed. The checks go on; land it again once they pass."
_TOO_LATE = "It may have landed already. If so, its thread says that."


class LandForm(ComposerForm[str]):
    """Its result says what was done."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+r", "hand_over", priority=True),
        Binding("ctrl+y", "land_anyway", priority=True),
    ]

    def __init__(self, review: TaskReview, window_state: WindowState, unsent_count: int) -> None:
        self._review, self._state, task = review, review.client.state, review.task
        self._task_seen, self._unsent_count = task, unsent_count
        draft = FormDraft(window_state, f"land:{task.latest.review_subject}")
        title = f"Land “{quoted(task_words.title_of(self._state, task), 56)}”"
        super().__init__(title, "Land", self._state, draft, "The commit's message", keys="↑ where")
        self._plan: LandingPlan | None = None
        self._skips_checks = self._is_checking = self._is_refused = False
        self._facts, self._progress = Static(classes="lead"), Static(classes="note")
        usual = Destination.PULL_REQUEST if task.pull_request else Destination.BRANCH
        self._where = Choice(_destinations("its branch"), usual, in_a_row=True)
        self._remote, self._branch = Choice({"": ""}, in_a_row=True), text_input("")
        self._commits = Choice({False: "Squash"}, in_a_row=True)
        self._rows = (field("Remote", self._remote), field("Branch", self._branch))
        self._commits_row = field("Commits", self._commits)

    def fields(self) -> ComposeResult:
        yield from (self._facts, field("Where", self._where), *self._rows, self._commits_row)
        yield from (*self.composer_fields(), self._progress)

    def on_mount(self) -> None:
        self._make_plan()

    def leave_text(self, step: int) -> None:
        if step < 0:
            self._where.focus()

    @on(Choice.Changed)
    def _chosen(self) -> None:
        self._make_plan()

    def action_cancel(self) -> None:
        was_busy, self._busy = self._busy, False  # Checks may take minutes.
        super().action_cancel()
        if was_busy:
            self.app.notify(_STOPPED if self._is_checking else _TOO_LATE)

    def action_hand_over(self) -> None:
        if (
            (plan := self._plan)
            and (plan.agent_can_resolve or _has_failed(plan))
            and not self._busy
        ):
            self._hand_over(plan)

    def action_land_anyway(self) -> None:
        if self._plan and _has_failed(self._plan) and not self._busy:
            self._skips_checks = True
            self.action_submit()

    async def submit(self) -> str:
        skips_checks, self._skips_checks = self._skips_checks, False
        if (seen := self._plan) is None:
            self._make_plan()
            unread = "Read what it says above first, and then land it."
            raise InvalidInput("Nothing has landed." if self._is_refused else unread)
        if seen.agent_can_resolve:
            return await self._handed_over(seen)
        if seen.conflict:
            self._make_plan()
            raise InvalidInput("Nothing has landed.")
        try:
            landing, done = await self._review.land(
                self._choice,
                checked_message(self.written),
                task_tree=seen.task_tree,
                skips_checks=skips_checks,
                on_plan=self._show_progress,
            )
        except (ChecksFailed, LandingConflict) as error:
            self._show(error.plan)
            raise InvalidInput("Nothing has landed.") from None
        finally:
            self._progress.display = self._is_checking = False
        if landing.relay_repo:  # The agent's line in the thread knows only of the push.
            self.app.notify(f"Its pull request is open. {key_of('code')} lists it.", markup=False)
        return done

    @property
    def _choice(self) -> LandingChoice:
        where = self._where.value
        return LandingChoice(
            where,
            branch="" if where is Destination.BRANCH else self._branch.value.strip(),
            remote=self._remote.value if where is Destination.PULL_REQUEST else "",
            keeps_commits=self._commits.value,
        )

    @work(exclusive=True, group="plan")
    async def _make_plan(self) -> None:
        self._show(None)
        try:
            await self._review.feed.refresh(self._task_seen)
            plan = await self._review.plan(PlanRequest(self._choice, self._task_seen.changes.tree))
        except BuzzError as error:
            self._facts.update(Content.styled(str(error), "$error"))
            self._is_refused = True
            return
        self._problem.display = self._is_refused = False
        if plan.message and self.written.strip() in ("", self._draft.start.strip()):
            self._draft.start = plan.message
            self.composer.set_draft(plan.message)
        if plan.choice.destination is Destination.BRANCH:
            self._where.offer(_destinations(quoted(plan.choice.into, 24)), self._where.value)
        self._remote.offer(
            {x: quoted(x, 20) for x in plan.remotes or [""]}, plan.choice.remote or "origin"
        )
        keep = f"Keep its {counted(plan.commit_count, 'commit')}"
        self._commits.offer({False: "Squash", True: keep}, self._commits.value)
        self._branch.placeholder = quoted(plan.choice.branch)
        self._show(plan)

    @work(exclusive=True, group="hand-over")
    async def _hand_over(self, plan: LandingPlan) -> None:
        try:
            self.leave(await self._handed_over(plan))
        except BuzzError as error:
            self.show_problem(str(error))

    async def _handed_over(self, plan: LandingPlan) -> str:
        review = self._review
        await review.feed.refresh(self._task_seen)
        wrong = None if plan.agent_can_resolve else review.what_is_wrong()
        return await (review.hand_over(*wrong) if wrong else review.hand_over_conflict())

    def _show(self, plan: LandingPlan | None) -> None:
        self._plan, where = plan, self._where.value
        lines = [*self._lines(plan)] if plan else [Text("Looking at the project…", palette().quiet)]
        self._facts.update(Content.from_rich_text(Text("\n").join(lines)))
        self._rows[0].display = (
            bool(plan and plan.remotes[1:]) and where is Destination.PULL_REQUEST
        )
        self._rows[1].display = where is not Destination.BRANCH
        self._commits_row.display = bool(plan and plan.commit_count > 1)
        self._progress.display = False
        if plan:
            self._offer_landing(plan)

    def _offer_landing(self, plan: LandingPlan) -> None:
        """With a conflict there is nothing to commit, so enter does what comes first."""
        if plan.conflict and self.composer.has_focus:
            self._where.focus()
        self.composer.display = self._button.display = not plan.conflict
        verb = f"hand it to {self._agent}" if plan.agent_can_resolve else "look again"
        keys = f"←→ where  enter {verb}  esc later" if plan.conflict else self._keys
        self.query_one(".dialog").border_subtitle = Content(keys)

    @property
    def _agent(self) -> str:
        return self._state.people[self._task_seen.current.agent].name

    def _show_progress(self, plan: LandingPlan) -> None:
        self._is_checking = is_due = plan.awaits_checks
        names = quoted(", ".join(plan.check_names), 40)
        self._problem.display, self._progress.display = False, True
        self._progress.update(
            Content(f"Checking: {names}… It lands if they pass." if is_due else "Landing…")
        )

    def _lines(self, plan: LandingPlan) -> Iterator[Text]:
        colors, task = palette(), self._state.tasks.get(*self._task_seen.key) or self._task_seen
        if plan.sensitive:
            yield Text("! It changes what hooks, CI or agents run:", colors.warning)
            named = plan.sensitive[:_NAMED_FILES]
            more = f" and {plan.sensitive_count - len(named)} more" * (
                plan.sensitive_count > len(named)
            )
            yield Text(f"  {', '.join(shorten_path(x, 60) for x in named)}{more}", colors.warning)
        discussion = task_progress.discussion_of(self._state, task)
        facts = [task_words.size_of(task.changes), review_words.checks_of(plan.checks)]
        facts += review_words.verdicts_of(self._state, discussion)
        if self._unsent_count:
            facts.append(Text(f"{counted(self._unsent_count, 'comment')} not sent", colors.warning))
        yield from task_words.flowed(facts, FORM_CELLS)
        if overlap := task_words.overlap_of(self._state, task, FORM_CELLS):
            yield overlap
        if plan.upstream:
            yield Text(f"The pull request opens in {quoted(plan.upstream, 44)}.", colors.link)
        if plan.conflict:
            yield Text(f"✗ {one_line(plan.conflict, 400)}", colors.bad)
            if plan.agent_can_resolve:
                yield Text(f"It can land once {self._agent} has resolved that.", colors.quiet)
        elif _has_failed(plan):
            yield _keys(("ctrl+r", f"hands it to {self._agent}"), ("ctrl+y", "lands it anyway"))
        elif words := _what_comes_first(plan):
            yield Text(words, colors.quiet if plan.is_sandboxed else colors.warning)


def _destinations(branch: str) -> dict[Destination, str]:
    return {
        Destination.BRANCH: f"On {branch}",
        Destination.NEW_BRANCH: "New branch",
        Destination.PULL_REQUEST: "Pull request",
    }


def _has_failed(plan: LandingPlan) -> bool:
    return bool(plan.checks and plan.checks.failed)


def _what_comes_first(plan: LandingPlan) -> str:
    words = [f"{quoted(plan.base_name, 40)} has moved, and is merged in."] if plan.has_moved else []
    if plan.check_names and plan.checks is None:
        how = "" if plan.is_sandboxed else ", as you, since there is no sandbox"
        words.append(f"The checks run first, on what would land{how}.")
    return "\n".join(words)


def _keys(*hints: tuple[str, str]) -> Text:
    colors = palette()
    return Text("  ").join(
        Text.assemble((x, colors.accent), (f" {y}", colors.quiet)) for x, y in hints
    )
