"""What a tool printed and how it exited, however its runtime reports that."""

import re

from buzz_agents.harness.acp.tool_calls import text_in
from buzz_agents.harness.activity.output import BoundedOutput
from buzz_core.protocol.agents.observer import SessionUpdate

_OPENING_FENCE = re.compile(r"(`{3,})[\w-]*\n")
_CODE = r"(-?\d{1,10})"
_FIRST_LINE = re.compile(rf"Exit code {_CODE}(?:\n|\Z)")  # Claude Code's.
_LAST_LINE = re.compile(
    rf"(?:\A|\n)Command exited with code:? {_CODE}\s*\Z"  # goose's and Gemini CLI's.
    rf"|<(?:shellId: \S+ completed|exited) with exit code {_CODE}>\s*\Z"  # Copilot CLI's.
)
_TOOL_ERROR = re.compile(r"<tool_use_error>(.*)</tool_use_error>\s*", re.DOTALL)  # Claude Code's.
_NOTHING = ("(no output)", "(Bash completed with no output)")
_PLACE = re.compile(r"\[(?:current working directory|in) ")
"""Gemini CLI's note on a command that has yet to run."""
_END_CHARACTERS = 200


class CallResult:
    def __init__(self) -> None:
        self.exit_code: int | None = None
        self._streamed = BoundedOutput()
        self._whole = BoundedOutput()
        """As last sent, by a runtime that sends all of it each time."""

    @property
    def text(self) -> str:
        return (self._whole or self._streamed).text

    def take(self, update: SessionUpdate, *, is_command: bool) -> None:
        for piece in _pieces_in(update):
            self._streamed.add(piece)
        has_ended = update.status in ("completed", "failed")
        is_before_its_run = update.session_update != "tool_call_update" and not has_ended
        text = "" if is_before_its_run else _whole_text_in(update)
        if update.status == "failed" and (error := _TOOL_ERROR.fullmatch(text)):
            text = error[1]
        if is_command and has_ended:
            text = self._without_exit_line(text, has_failed=update.status == "failed")
        if text and text not in _NOTHING and not (is_command and _PLACE.match(text)):
            self._whole = BoundedOutput(text)
        if (code := _exit_code_in(update)) is not None:
            self.exit_code = code

    def _without_exit_line(self, text: str, *, has_failed: bool) -> str:
        if has_failed and (line := _FIRST_LINE.match(text)):
            self.exit_code = int(line[1])
            return text[line.end() :]
        if line := _LAST_LINE.search(text, max(len(text) - _END_CHARACTERS, 0)):
            self.exit_code = int(line[1] or line[2])
            return text[: line.start()]
        return text


def _pieces_in(update: SessionUpdate) -> list[str]:
    match update.meta:
        case {"terminal_output_delta": {"data": str(x)}} | {"terminal_output": {"data": str(x)}}:
            return [x]
        case {"toolNotification": {"params": {"chunks": list(chunks)}}}:  # goose's.
            pieces = (each.get("output") for each in chunks if isinstance(each, dict))
            return [each for each in pieces if isinstance(each, str)]
    return []


def _whole_text_in(update: SessionUpdate) -> str:
    if text := text_in(update.content):
        return text if text == update.raw_output else _unfenced(text)
    match update.raw_output:
        case str(text) | {"error": str(text) | {"message": str(text)}} | {"message": str(text)}:
            return text
        case {"result": {"content": list(blocks)}}:  # Codex's, for an MCP tool.
            return text_in([{"content": block} for block in blocks])
        case {"output": str(text)} | {"formatted_output": str(text)} | {"content": str(text)}:
            return text
    return ""


def _unfenced(text: str) -> str:
    opening = _OPENING_FENCE.match(text)
    if opening and (ended := text.rstrip("\n")).endswith(f"\n{opening[1]}"):
        return ended[opening.end() : -len(opening[1]) - 1]
    return text


def _exit_code_in(update: SessionUpdate) -> int | None:
    for fields in (update.raw_output, update.meta):
        match fields:
            case (
                {"exit_code": int(code)}
                | {"terminal_exit": {"exit_code": int(code)}}
                | {"metadata": {"exit": int(code)}}
                | {"contents": [*_, {"exitCode": int(code)}]}
            ) if abs(code) <= 2**32:
                return code
    return None
