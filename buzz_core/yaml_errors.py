"""Why some text is not YAML, and where, in words for whoever typed or pasted it."""

import re

import yaml

_REMEDY = "Indent with spaces, and quote a value that holds : or #, or starts with *, @ or {."
_PASTED = re.compile(r"^```|^ *\t|^ *[\w-]+:\xa0", re.M)
_PASTED_WORDS = {
    "`": "A line of ``` is not YAML. Take it out.",
    "\t": "YAML allows no tab here. Indent with spaces.",
    "\xa0": "A no-break space follows the colon. Type a plain one.",
}


def explain(error: Exception, text: str) -> tuple[int, str]:
    """Return the line, from 0, and the reason. `error` is what one of libyaml's loaders raised."""
    if not isinstance(error, yaml.MarkedYAMLError):
        cause = getattr(error, "reason", "a tagged value cannot be read")
        line = text.encode(errors="replace")[: getattr(error, "position", 0)].count(b"\n")
        return line, f"This is not valid YAML: {cause}. Take it out."
    mark = error.problem_mark or error.context_mark
    # libyaml puts the end of the text on a line of its own.
    line = min(mark.line, text.count("\n")) if mark else 0
    pasted = _PASTED.search(text)
    if pasted and abs((at := text.count("\n", 0, pasted.start())) - line) <= 1:
        return at, _PASTED_WORDS[pasted[0][-1]]
    words = f"This is not valid YAML: {error.problem}. "
    is_layout = (error.context and "nesting" not in words) or "mapping values" in words
    return line, words + (_REMEDY if is_layout else "Change that line.")
