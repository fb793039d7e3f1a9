"""What a skill can make Claude Code do without asking, beyond giving it instructions."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from buzz_core.personas.parsing.field_reader import FieldReader
from buzz_core.personas.parsing.problems import FileProblem

_KEYS = {"allowed-tools": "approves tools", "hooks": "has hooks"}
_FRONT_MATTER = re.compile(r"\A\W*?---(.*?)(?:^---|\Z)", re.DOTALL | re.MULTILINE)
# Not the end of a code span such as `#REF!`. A variable before it may be filled with nothing.
_INLINE_COMMAND = re.compile(r"(?:(?<![\w`])|\$\w{1,64})!`[^`]|```!")


def privileges_of(name: str, files: Mapping[str, bytes]) -> list[str]:
    """`files` are a pack's, by their paths. A plain skill has no privileges."""
    found: list[str] = []
    for path, data in files.items():
        if not path.startswith(f"skills/{name}/"):
            continue
        if "/.claude-plugin/" in path.lower():
            found.append("is a plugin")
        if path.lower().endswith("/skill.md"):
            text = data.decode("utf-8-sig", errors="replace")
            # YAML ends a line at a lone CR, and the search for front matter may not.
            found += (*_in_skill_file(text), *_in_skill_file(text.replace("\r", "\n")))
    return list(dict.fromkeys(found))


def _in_skill_file(text: str) -> Iterator[str]:
    """Keys are sought both as text and as YAML, since two parsers may read one file differently."""
    head = found[1] if (found := _FRONT_MATTER.match(text)) else ""
    keys = re.findall(r"""(?:^|[{,])[ \t]*["']?([\w-]+)["']?[ \t]*:""", head, re.MULTILINE)
    with suppress(FileProblem):
        keys += map(str, FieldReader.from_yaml(head, "SKILL.md").unread)
    yield from (words for key, words in _KEYS.items() if key in map(str.lower, keys))
    if _INLINE_COMMAND.search(text):
        yield "runs commands when it is loaded"
