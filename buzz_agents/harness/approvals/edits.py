"""An edit as hunks against the file on disk. If there is any doubt, it gets none."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from buzz_agents.harness.acp.tool_calls import ToolCall, argument_lines, paths_of
from buzz_agents.harness.approvals.auto_allow import PATH_KEYS
from buzz_agents.sandbox import agent_files
from buzz_core import patch
from buzz_core.protocol.agents.approvals import FileChange

_MAX_BYTES = 2**21
_MAX_FILES = 50
_MAX_REPLACEMENTS = 100
_GOOSES = ("before", "after")
REPLACING_KEYS = (
    ("old_string", "new_string"),
    ("old_str", "new_str"),
    ("oldString", "newString"),
    _GOOSES,
)
_ALL_KEYS = ("replace_all", "replaceAll")
WHOLE_KEYS = ("content", "file_text")
_NO_LINE_END = "\n\\ No newline at end of file"


class ShownEdit(NamedTuple):
    changes: tuple[FileChange, ...]
    arguments: str
    """What the changes do not express."""


class UnclearEdit(Exception):
    """What the runtime would write cannot be told for certain."""


def shown(call: ToolCall, folder: Path) -> ShownEdit | None:
    if call.kind != "edit":
        return None
    try:
        if isinstance(call.arguments, dict):
            return _from_arguments(call, folder)
        return _from_diffs(call, folder) if call.arguments is None else None
    except (UnclearEdit, OSError, ValueError):  # The last: a NUL in a path, or a file of no UTF-8.
        return None


def changed_lines(diff: Iterable[str]) -> list[str]:
    return [line for line in diff if line.startswith(("+", "-"))]


def _from_arguments(call: ToolCall, folder: Path) -> ShownEdit:
    rest = {key: value for key, value in call.arguments.items() if value is not None}
    named = [rest.pop(key) for key in PATH_KEYS if key in rest]
    workdir = rest.pop("workdir", "")
    if not named or (workdir and not call.arguments.get("path")):
        raise UnclearEdit
    paths = {_inside(folder, workdir, each) for each in named}
    paths |= {_inside(folder, each) for each in paths_of([*call.locations, *call.diffs])}
    if len(paths) != 1:
        raise UnclearEdit
    (path,) = paths
    before = read_text(folder, path)
    after = written(before, rest, call.name)
    for diff in call.diffs:  # One that holds the whole file is the runtime's own reckoning.
        if before and diff.get("oldText") == before and diff.get("newText") != after:
            raise UnclearEdit
    change = _change(path, before, after)
    if isinstance(rest.get("diff"), str) and _says_the_same(rest["diff"], before or "", after):
        del rest["diff"]
    return ShownEdit((change,), argument_lines(rest))


def written(before: str | None, arguments: dict[str, Any], tool: str) -> str:
    """Return the file's new text, and take from `arguments` those that give it."""
    shapes = [key for key in (*WHOLE_KEYS, "edits", *dict(REPLACING_KEYS)) if key in arguments]
    if len(shapes) != 1 or "command" in arguments:
        raise UnclearEdit
    if shapes[0] in WHOLE_KEYS:
        return _text(arguments.pop(shapes[0]))
    if shapes[0] != "edits":
        return _edited(before, arguments, tool)
    edits = arguments.pop("edits")
    if not isinstance(edits, list) or len(edits) > _MAX_REPLACEMENTS:
        raise UnclearEdit
    for edit in edits:
        left = dict(edit) if isinstance(edit, dict) else {}
        before = _edited(before, left, tool)
        if left:
            raise UnclearEdit
    return _text(before)


def _edited(text: str | None, arguments: dict[str, Any], tool: str) -> str:
    keys = next((pair for pair in REPLACING_KEYS if pair[0] in arguments), None)
    if keys is None:
        raise UnclearEdit
    old, new = (_text(arguments.pop(key, None)) for key in keys)
    flags = [arguments.pop(key) for key in _ALL_KEYS if key in arguments]
    if flags not in ([], [True], [False]) or bool(old) != bool(text):
        raise UnclearEdit
    if not text:
        return new
    if keys != _GOOSES:  # The others keep a file's line ends.
        old, new = _with_line_ends_of(text, old), _with_line_ends_of(text, new)
    ending = _with_line_ends_of(text, "\n") if tool.endswith("Edit") else ""
    if not new and not old.endswith("\n") and old + ending in text:
        old += ending  # Claude Code takes a deleted text's line end with it.
    return _replaced(text, old, new, everywhere=any(flags))


def _from_diffs(call: ToolCall, folder: Path) -> ShownEdit:
    """Gemini CLI sends each file whole, and Codex each hunk with a little context."""
    named = dict.fromkeys(paths_of(call.diffs))
    paths = {name: _inside(folder, name) for name in list(named)[:_MAX_FILES]}
    # With no diff for a file, it may be on its way to anywhere.
    if not named or set(paths_of(call.locations)) != set(paths) or paths.keys() != named.keys():
        raise UnclearEdit
    if len(set(paths.values())) < len(paths) or len(call.diffs) > _MAX_REPLACEMENTS:
        raise UnclearEdit
    changes = []
    for name, path in paths.items():
        before = read_text(folder, path)
        after = patched(before, [each for each in call.diffs if each["path"] == name])
        changes.append(_change(path, before, after))
    return ShownEdit(tuple(changes), argument_lines({"note": call.text or None}))


def patched(text: str | None, diffs: Sequence[Mapping[str, Any]]) -> str:
    for diff in diffs:
        meta = diff.get("_meta")
        kind = meta.get("kind") if isinstance(meta, dict) else None
        old, new = _text(diff.get("oldText") or ""), _text(diff.get("newText"))
        if kind not in (None, "add", "update", "modify"):
            raise UnclearEdit
        if not old and (kind == "add" or not text):
            text = new
        elif not (old and text):
            raise UnclearEdit
        elif old in text:
            text = _replaced(text, old, new)
        else:
            text = _replaced(text, _with_line_ends_of(text, old), _with_line_ends_of(text, new))
    return _text(text)


def _replaced(text: str, old: str, new: str, *, everywhere: bool = False) -> str:
    """Some runtimes guess at a text that is not there, or is there twice."""
    first = text.find(old)
    if first < 0 or (not everywhere and text.find(old, first + 1) >= 0):
        raise UnclearEdit
    if len(text) + text.count(old) * (len(new) - len(old)) > _MAX_BYTES:
        raise UnclearEdit
    return text.replace(old, new)


def _with_line_ends_of(text: str, part: str) -> str:
    if "\r\n" not in text or "\n" not in part:
        return part
    if not _has_only_crlf(text):
        raise UnclearEdit
    return part.replace("\r\n", "\n").replace("\n", "\r\n")


def _has_only_crlf(text: str) -> bool:
    return text.count("\n") == text.count("\r\n")


def _change(path: str, before: str | None, after: str) -> FileChange:
    if before is None:
        return FileChange(path, new_text=after)
    if not (hunks := patch.numbered_hunks(*lines_to_compare(before, after))):
        raise UnclearEdit
    return FileChange(path, "\n".join(hunks))


def lines_to_compare(before: str, after: str) -> tuple[list[str], list[str]]:
    if "\r\n" in before and _has_only_crlf(before) and _has_only_crlf(after):  # They do not change.
        before, after = before.replace("\r\n", "\n"), after.replace("\r\n", "\n")
    return _lines(before), _lines(after)


def _lines(text: str) -> list[str]:
    *whole, last = text.split("\n")
    return [*whole, last + _NO_LINE_END] if last else whole


def _says_the_same(diff: str, before: str, after: str) -> bool:
    """A runtime's own diff may lack the lines' common indent, and group them in another way."""

    def counted(lines: Iterable[str]) -> Counter[str]:
        return Counter(filter(None, map(str.strip, lines)))

    _, has_hunks, hunks = diff.partition("\n@@")
    lines = changed_lines(hunks.split("\n"))
    added, removed = (counted(x[1:] for x in lines if x[0] == mark) for mark in "+-")
    old, new = counted(before.split("\n")), counted(after.split("\n"))
    return bool(has_hunks) and old + added == new + removed


def _text(value: object) -> str:
    if not isinstance(value, str) or len(value) > _MAX_BYTES:
        raise UnclearEdit
    return value


def _inside(folder: Path, *parts: object) -> str:
    """Return the path from the folder that these lead to, through any links."""
    texts = [*map(_text, parts)]
    if any(each.startswith("~") for each in texts):
        raise UnclearEdit
    path = str(Path(os.path.realpath(Path(folder, *texts))).relative_to(os.path.realpath(folder)))
    if not path.isprintable():  # The files are listed one on each line.
        raise UnclearEdit
    return path


def read_text(folder: Path, path: str) -> str | None:
    """Return `None` if it is not there."""
    if not os.path.lexists(folder / path):
        return None
    found = agent_files.read(folder, path, _MAX_BYTES) if path != "." else None
    if found is None or b"\0" in found.data:
        raise UnclearEdit
    return found.data.decode()
