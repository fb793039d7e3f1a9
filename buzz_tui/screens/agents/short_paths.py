"""Paths in an agent's activity, as seen from the folder in which it works."""

import re
from pathlib import Path

_START = r"(?<![\w./~-])"
_END = r"(?![\w-]|\.\w)"
_CHECKOUT = r"/[^\s'\"`]{0,300}?/tasks/[0-9a-f]{16}/[\w-]+/work"
"""Where a task's files are, if no sandbox can mount them in the project's place."""


def with_short_paths(text: str, folder: str) -> str:
    folders = "|".join(filter(None, (_CHECKOUT, re.escape(folder.rstrip("/")))))
    inside = rf"{_START}(?:{folders})(?:(/)(?=[\w.*])|{_END})"
    text = re.sub(inside, lambda match: "" if match[1] else ".", text)
    home = re.escape(str(Path.home()).rstrip("/"))
    return re.sub(f"{_START}{home}{_END}", "~", text) if home else text
