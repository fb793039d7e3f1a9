"""What an edit changed. A runtime that does not ask may write before we have read the file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from buzz_agents.harness.acp.tool_calls import ToolCall, paths_of, value_at
from buzz_agents.harness.activity import hunks
from buzz_agents.harness.activity.folders import RuntimePaths
from buzz_agents.harness.approvals import edits
from buzz_agents.harness.approvals.auto_allow import PATH_KEYS
from buzz_agents.harness.approvals.edits import UnclearEdit
from buzz_core.protocol.agents.approvals import FileChange
from buzz_core.protocol.agents.observer import SessionUpdate

MAX_FILES = 20
_MAX_PIECES = 100
_OPPOSITE = {x: y for pair in edits.REPLACING_KEYS for x, y in (pair, pair[::-1])}

Diffs = Sequence[Mapping[str, Any]]


class CountedChange(NamedTuple):
    change: FileChange
    added: int
    removed: int


class _EditAccount(NamedTuple):
    """One account of an edit: the call's arguments, or its diffs."""

    apply: Callable[[str | None], str]
    revert: Callable[[str | None], str]


def paths_in(call: ToolCall, folders: RuntimePaths) -> list[Path]:
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    if named := paths_of(call.diffs) or paths_of(call.locations):
        return list(dict.fromkeys(map(folders.path_of, named)))
    workdir = given if isinstance(given := arguments.get("workdir"), str) else ""
    named = [x for key in PATH_KEYS if (x := arguments.get(key)) and isinstance(x, str)]
    return [folders.path_of(workdir, x) for x in named[:1]]


class EditedFiles:
    def __init__(self, folders: RuntimePaths) -> None:
        self._folders = folders
        self._first: dict[Path, str | None] = {}
        """Each file as it was when the call first named it."""
        self._tried: set[Path] = set()
        self._original: str | None = None
        self._changes: list[CountedChange] | None = None

    def take(self, update: SessionUpdate, call: ToolCall) -> None:
        original = value_at(update, "_meta.claudeCode.toolResponse.originalFile")
        if isinstance(original, str):
            self._original, self._changes = original, None
        for path in set(paths_in(call, self._folders)[:MAX_FILES]) - self._tried:
            self._tried.add(path)
            with suppress(UnclearEdit):
                self._first[path] = self._folders.read(path)

    def changes(self, call: ToolCall) -> list[CountedChange]:
        """Call as soon as it has succeeded, before another call changes its files."""
        self._changes = self._changes or self._find(call)
        return self._changes

    def _find(self, call: ToolCall) -> list[CountedChange]:
        paths = paths_in(call, self._folders)
        arguments = call.arguments if len(paths) == 1 and isinstance(call.arguments, dict) else {}
        diffs: dict[Path, list[Mapping[str, Any]]] = {path: [] for path in paths}
        for diff in call.diffs:
            diffs[self._folders.path_of(diff["path"])].append(diff)
        found = (self._change(x, arguments, diffs[x][:_MAX_PIECES], call.name) for x in paths)
        return list(filter(None, found))

    def _change(
        self, path: Path, arguments: dict[str, Any], diffs: Diffs, tool: str
    ) -> CountedChange | None:
        label = self._folders.label(path)
        given = {key: value for key, value in arguments.items() if value is not None}
        ways = [
            _EditAccount(
                lambda text: edits.written(text, dict(given), tool),
                lambda text: edits.written(text, _opposite(given), tool),
            )
        ]
        if diffs:
            opposite = [{"oldText": x.get("newText"), "newText": x.get("oldText")} for x in diffs]
            ways.append(
                _EditAccount(
                    lambda text: edits.patched(text, diffs),
                    lambda text: edits.patched(text, opposite[::-1]),
                )
            )
        for before, after in self._versions(path, ways, diffs):
            if before is None:
                return _new_file(label, after)
            if before != after:
                return _counted(label, hunks.between(before, after))
        pieces = _pieces(given, diffs)
        if len(pieces) == 1 and not pieces[0][0]:
            return _new_file(label, pieces[0][1])
        return _counted(label, [line for piece in pieces for line in hunks.unnumbered(*piece)])

    def _versions(
        self, path: Path, ways: Sequence[_EditAccount], diffs: Diffs
    ) -> Iterator[tuple[str | None, str]]:
        """Yield the file before and after, the surest account first."""
        match diffs:  # Gemini CLI sends whole files, and Codex one that it deletes.
            case [{"oldText": str(old), "newText": str(new), "_meta": {"kind": "modify"}}]:
                yield old, new
            case [{"oldText": str(old), "_meta": {"kind": "delete"}}]:
                yield old, ""
        if self._original is not None:
            yield from ((self._original, x) for x in _applied(ways, self._original))
        if path not in self._first:
            return
        first = self._first[path]
        try:
            last = self._folders.read(path)
        except UnclearEdit:
            return
        if last is not None and last in _applied(ways, first):
            yield first, last
        for way in ways:
            with suppress(UnclearEdit):
                if last is not None and way.apply(before := way.revert(last)) == last:
                    yield before, last
        if first != last:  # Another call may have changed it since.
            yield from ((first, x) for x in _applied(ways, first))
            yield first, last or ""


def _applied(ways: Sequence[_EditAccount], text: str | None) -> Iterator[str]:
    for way in ways:
        with suppress(UnclearEdit):
            yield way.apply(text)


def _opposite(arguments: dict[str, Any]) -> dict[str, Any]:
    """The new text of a replacement everywhere may have been in the file already."""
    is_everywhere = any(x is True and "all" in key.lower() for key, x in arguments.items())
    if is_everywhere or not arguments.keys().isdisjoint(edits.WHOLE_KEYS):
        raise UnclearEdit
    opposite = {_OPPOSITE.get(key, key): value for key, value in arguments.items()}
    if isinstance(listed := arguments.get("edits"), list):
        opposite["edits"] = [_opposite(x) for x in reversed(listed) if isinstance(x, dict)]
    return opposite


def _pieces(arguments: dict[str, Any], diffs: Diffs) -> list[tuple[str, str]]:
    """Return each old and new text that the call gives."""
    listed = arguments.get("edits")
    given = listed[:_MAX_PIECES] if isinstance(listed, list) else [arguments]
    pairs = [(x.get("oldText") or "", x.get("newText")) for x in diffs] or [
        *(
            (x.get(old), x.get(new))
            for x in given
            if isinstance(x, dict)
            for old, new in edits.REPLACING_KEYS
        ),
        *(("", arguments.get(key)) for key in edits.WHOLE_KEYS),
    ]
    return [(old, new) for old, new in pairs if isinstance(old, str) and isinstance(new, str)]


def _new_file(label: str, text: str) -> CountedChange:
    lines = text.count("\n") + (text[-1:] not in ("", "\n"))
    return CountedChange(FileChange(label, new_text=text), lines, 0)


def _counted(label: str, lines: list[str]) -> CountedChange | None:
    added, removed = (sum(line.startswith(mark) for line in lines) for mark in "+-")
    return CountedChange(FileChange(label, "\n".join(lines)), added, removed) if lines else None
