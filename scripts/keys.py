"""Write the tables in docs/keys.md from the action table. The words around them are kept."""

import re
from pathlib import Path

from buzz_tui import actions

PAGE = Path(__file__).parents[1] / "docs" / "keys.md"


def tables() -> dict[str, list[tuple[str, ...]]]:
    """Return each table's rows, by its heading line."""
    return {
        "| Key | Command | Does |": [
            (_keys(each.key), f"`{each.usage}`", each.summary) for each in actions.ANYWHERE
        ],
        "| Key | Command | Does to the task |": [
            (_keys(each.key), f"`{each.usage}`", each.summary) for each in actions.ON_TASK
        ],
        "| In a review | Does |": [(_keys(key), does) for key, _, does in actions.REVIEW_KEYS],
        "| On a step | Does |": [(_keys(keys), does) for keys, does in actions.STEP_KEYS],
        "| Key | Name | Does |": [
            (_keys(each.key), f"`{each.name}`", each.summary) for each in actions.ON_MESSAGE
        ],
        "| Writing | Does |": [(_keys(keys), does) for keys, does in actions.WRITING_KEYS],
        "| In a list | Does |": [(_keys(keys), does) for keys, does in actions.MOVING_KEYS],
        "| On an approval | Does |": [(_keys(keys), does) for keys, does in actions.APPROVAL_KEYS],
    }


def up_to_date(page: str) -> str:
    for heading, rows in tables().items():
        old = re.search(rf"^{re.escape(heading)}\n\|-.*\n((?:\|.*\n)*)", page, re.MULTILINE)
        if old is None:
            raise SystemExit(f"{PAGE} has no table that starts with {heading}")
        new = "".join(f"| {' | '.join(row)} |\n" for row in rows)
        page = page[: old.start(1)] + new + page[old.end(1) :]
    return page


def _keys(keys: str) -> str:
    return " ".join(f"`{key}`" for key in keys.split())


if __name__ == "__main__":
    PAGE.write_text(up_to_date(PAGE.read_text("utf-8")), "utf-8")
