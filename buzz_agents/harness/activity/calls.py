"""One tool call as a step."""

import re
import time
from collections.abc import Callable

from msgspec.structs import replace

from buzz_agents.config.runtimes import POSTING_SERVER
from buzz_agents.harness.acp.tool_calls import ToolCall
from buzz_agents.harness.activity import changes, hunks, output, plans, summaries
from buzz_agents.harness.activity.changes import CountedChange, EditedFiles
from buzz_agents.harness.activity.folders import RuntimePaths
from buzz_agents.harness.activity.pages import PageEntry
from buzz_agents.harness.activity.results import CallResult
from buzz_agents.harness.activity.secrets import SecretFilter
from buzz_agents.harness.approvals import auto_allow, buzz_calls
from buzz_core.personas.delegation import DISPATCH
from buzz_core.protocol.agents.approvals import FileChange
from buzz_core.protocol.agents.observer import SessionUpdate
from buzz_core.protocol.tasks.activity import Step, StepKind, StepStatus

_TEXT_BYTES = 2000
_PATH_BYTES = 200
_DIFF_BYTES = 10_000
_KINDS = {
    "read": StepKind.READ,
    "search": StepKind.SEARCH,
    "execute": StepKind.COMMAND,
    **dict.fromkeys(("edit", "delete", "move"), StepKind.EDIT),
}
_READING_TOOL = re.compile(r"[_-]read_(?:text_|multiple_)?files?$")
_OUR_SERVER = rf"(?:mcp__)?{POSTING_SERVER}(?:__?|-|: )"
# Three runtimes give only a title, and Gemini CLI puts the arguments in it.
_POSTING_TOOL = re.compile(
    rf"{_OUR_SERVER}send_message$|send_message\((?:channel|content|reply_to): "
)
_DELEGATING_TOOL = re.compile(rf"{_OUR_SERVER}{DISPATCH.name}$")
_POSTING_COMMAND = re.compile(r"\s*buzz +(?:--format +\w+ +)?messages +send\s")


class CallStep:
    def __init__(self, entry: PageEntry, folders: RuntimePaths, secrets: SecretFilter) -> None:
        self.entry = entry
        self.call = ToolCall()
        self.is_denied = False
        self._folders, self._secrets = folders, secrets
        self._result = CallResult()
        self._files = EditedFiles(folders)
        self._began = time.monotonic()
        self._ended: float | None = None

    @property
    def has_ended(self) -> bool:
        return self._ended is not None

    @property
    def is_post(self) -> bool:
        if (command := self.call.command) is not None:
            return bool(_POSTING_COMMAND.match(command)) and buzz_calls.is_harmless(command)
        return bool(_POSTING_TOOL.match(self.call.name or self.call.title))

    def take(self, update: SessionUpdate, call: ToolCall) -> None:
        self.call = call
        self._result.take(update, is_command=call.kind == "execute")
        if self._kind is StepKind.EDIT:
            self._files.take(update, call)
        if call.status in ("completed", "failed") and not self.has_ended:
            self._ended = time.monotonic()

    def restart_clock(self) -> None:
        """The wait for the owner is not the tool's time."""
        self._began = self._began if self.has_ended else time.monotonic()

    def step(self, room: Callable[[int], int], *, is_cut_off: bool = False) -> Step | None:
        """Return `None` while it is not known what it does, and if it is shown in another way."""
        call, kind, code = self.call, self._kind, self._result.exit_code
        # A program may take the proxy's refusal for a page, and exit with 0.
        is_blocked = bool(call.blocked) and self.has_ended
        has_failed = call.status == "failed" or is_blocked or bool(code and self.has_ended)
        if not has_failed and (self.is_post or plans.keeps_a_list(call)):
            return None
        if not (text := self._text(kind)):
            return None
        # Not the content of a file, and not a runtime's word that it has written one.
        has_output = has_failed or kind not in (StepKind.READ, StepKind.EDIT)
        printed = self._result.text if has_output and not self.is_denied else ""
        summary = "not allowed" if self.is_denied else f"exit {code}" if code else ""
        summary = "blocked by the sandbox" if is_blocked else summary
        if not self.has_ended:
            printed = self._secrets.without_start_of_one(printed)
        elif tests := call.command and summaries.of_tests(call.command, printed):
            # A pipe hides the exit code, and Gemini CLI sends none.
            summary = tests.text if tests.has_failures or not code else f"{tests.text}, {summary}"
            has_failed |= tests.has_failures
        if self.has_ended:
            status = StepStatus.FAILED if has_failed else StepStatus.DONE
        else:
            status = StepStatus.UNFINISHED if is_cut_off else StepStatus.RUNNING
        end = self._ended or (time.monotonic() if is_cut_off else self._began)
        most = output.FAILURE_BYTES if has_failed else output.USUAL_BYTES
        step = Step(
            kind,
            self.entry.at,
            output.shown(text, self._secrets, room(_TEXT_BYTES)),
            status,
            round(1000 * (end - self._began)),
            summary,
            output.shortened(printed, self._secrets, room(most)),
        )
        if kind is StepKind.EDIT and status is StepStatus.DONE:
            return self._with_changes(step, self._files.changes(call), room(_DIFF_BYTES))
        return step

    @property
    def _kind(self) -> StepKind:
        call = self.call
        kind = _KINDS.get(call.kind, StepKind.TOOL)
        if kind is StepKind.TOOL or auto_allow.is_wrapped_tool(call):
            is_read = _READING_TOOL.search((call.name or call.title)[-100:])
            return StepKind.READ if is_read else StepKind.TOOL
        return kind

    def _text(self, kind: StepKind) -> str:
        call, folders = self.call, self._folders
        if call.command is not None and call.command.strip():
            return call.command
        if kind in (StepKind.READ, StepKind.EDIT) and (paths := changes.paths_in(call, folders)):
            return ", ".join(map(folders.label, paths))
        match kind, call.arguments:
            case StepKind.SEARCH, {"pattern": str(x)} | {"query": str(x)} if x.strip():
                return x
            case StepKind.TOOL, {"agent": str(agent), "description": str(job)} if (
                _DELEGATING_TOOL.match(call.name or call.title)
            ):
                return f"Delegate to {agent}: {job}"
        # Its arguments may still be on their way, and it may turn out to be a post.
        is_known = kind is StepKind.TOOL or call.status != "pending" or call.was_asked
        return folders.with_short_paths(call.title or call.name or "a tool") if is_known else ""

    def _with_changes(self, step: Step, changed: list[CountedChange], room: int) -> Step:
        shown = []
        listed = [each.change for each in changed[: min(changes.MAX_FILES, room // 500 + 1)]]
        for index, change in enumerate(listed):
            shown.append(self._cut(change, room // (len(listed) - index)))
            room -= output.size_of(shown[-1])
        return replace(
            step,
            changes=tuple(shown),
            added=sum(each.added for each in changed),
            removed=sum(each.removed for each in changed),
        )

    def _cut(self, change: FileChange, most_bytes: int) -> FileChange:
        path = output.shown(change.path, self._secrets, _PATH_BYTES)
        text = self._secrets.removed_from(output.whole_characters(change.new_text or change.diff))
        most_bytes -= output.size_of(path)
        if change.new_text is None:
            return FileChange(path, hunks.cut(text, most_bytes, "\\ "))
        return FileChange(path, new_text=hunks.cut(text, most_bytes, ""))
