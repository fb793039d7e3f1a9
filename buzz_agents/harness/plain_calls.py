"""Recognise a shell command that is one harmless `buzz` call and nothing else.

The grammar is a small part of the shell's. Whatever falls outside it goes to the owner.
"""

import re
import shlex

_WORD = r"""(?:[A-Za-z0-9_@%+,./:-]|(?<=[a-z])=|'[^']*'|"(?:[^"\\$`]|\\["\\nt])*+")++"""
_CALL = re.compile(
    rf"""(?P<words>buzz(?:(?:[ ]++(?:\\\n[ ]*+)?)(?!<<){_WORD})++)
    (?:[ ]*<<[ ]*(?P<quote>['"])(?P<end>[A-Za-z_][A-Za-z0-9_]*)(?P=quote)[ ]*\n(?P<body>.*))?""",
    re.VERBOSE | re.DOTALL,
)

_SWITCHES = {"--broadcast", "--member", "--exact", "--include-archived", "--help"}
_UNASKED = {
    ("messages", "send"): "--channel --content --reply-to --mention --broadcast --kind",
    ("messages", "get"): "--channel --limit --before --since --kinds",
    ("messages", "thread"): "--channel --event --limit --depth-limit",
    ("messages", "search"): "--query --author --since --limit",
    ("channels", "list"): "--visibility --member --limit",
    ("channels", "get"): "--channel",
    ("channels", "search"): "--query --exact --include-archived --limit",
    ("channels", "members"): "--channel",
    ("canvas", "get"): "--channel",
    ("canvas", "set"): "--channel --content",
}


def is_harmless(command: str) -> bool:
    call = _CALL.fullmatch(command.strip(" \n"))
    if call is None or "\0" in command:
        return False
    if call["end"]:
        *text, last = call["body"].split("\n")
        if last != call["end"] or call["end"] in text:  # The shell would run what follows.
            return False
    # Word by word, because `shlex` does not know line continuations.
    words = [shlex.split(word)[0] for word in re.findall(_WORD, call["words"])]
    return _is_listed(words[1:])


def _is_listed(words: list[str]) -> bool:
    if words[:2] in (["--format", "json"], ["--format", "compact"]):
        words = words[2:]
    if words[-1:] == ["--help"] and all(word.isalpha() for word in words[:-1]):
        return True
    allowed = _UNASKED.get((words[0], words[1])) if len(words) > 1 else None
    if allowed is None:
        return False
    rest = iter(words[2:])
    for word in rest:
        flag, has_value, _ = word.partition("=")
        if flag not in (*allowed.split(), "--help"):
            return False
        if not has_value and flag not in _SWITCHES and next(rest, None) is None:
            return False
    return True
