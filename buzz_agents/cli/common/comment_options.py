"""The options that a comment takes, on a task, a patch or a pull request."""

import click

from buzz_agents.cli.common.context import stacked
from buzz_core.errors import InvalidInput

comment_options = stacked(
    click.option("--file", "path", help="From the repository's root."),
    click.option("--line", "lines", metavar="N[-M]", help="In the file as it is proposed."),
    click.option("--old", "is_old", is_flag=True, help="--line counts in the file as it was."),
    click.option("--reply-to", metavar="COMMENT", help="An id's start, from `show`."),
    click.option("--resolve", metavar="COMMENT", help="Like --reply-to, and needs no text."),
    click.option("--delete", metavar="COMMENT", help="Erase a comment or a reply of yours."),
    click.option("--request-changes", is_flag=True, help="Also give that verdict."),
)


def check_alone(delete: str, *others: object) -> None:
    if any(others) or not delete.strip():
        raise InvalidInput("--delete takes a comment's id, and no other option.")
