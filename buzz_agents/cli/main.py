"""The `buzz` command: its global flags, its groups, and its errors as JSON.

`buzz NAME …` is the `group` in `commands/NAME.py`, and `commands/canvas.py` is a short one to copy.
To add a command, write a function there under `@group.command()` and `@connected` (or `@local`, if
it needs no relay), and add a line to the group's examples. What it returns is printed in the chosen
`--format`. To add a group, also put its name in `_GROUPS`. docs/cli.md lists them all.

`@connected` passes a `Queries`, from buzz_core/client/api/queries.py. For a list, see `@paged` in
`commands/messages.py`. Agents learn of commands from harness/config/base_prompt.md, and run one
without asking only if it and its flags are in harness/approvals/buzz_calls.py. One that opens
no file and starts no program is quicker in a sandbox if `preloaded.py` lists it.
"""

import importlib
import sys
from typing import NoReturn

import click
import msgspec

from buzz_agents.cli.common import streams
from buzz_agents.cli.common.output import FORMATS
from buzz_core import __version__, errors
from buzz_core.text import printable

_GROUPS = (
    *("messages", "channels", "canvas", "reactions", "dms", "users", "feed", "upload", "media"),
    *("mem", "agents", "tasks", "emoji", "notes", "pack", "personas", "teams", "jobs"),
    *("workflows", "repos", "projects", "issues", "patches", "pr", "social", "moderation"),
    *("inbox", "notify", "huddles", "sandbox", "completion"),
)
"""The modules in `commands/`, in the order of `buzz --help`."""
_EXAMPLES = """\b
Examples:
  buzz --as-me messages get --channel general
  git log -3 | buzz --as-me messages send --channel release --content -
  buzz messages send --help"""

# The first class that matches gives upstream's category and exit code.
_FAILURES = (
    (errors.InvalidInput, "user_error", 1),
    (errors.NotFound, "not_found", 1),
    (errors.Unreachable, "network_error", 2),
    (errors.NotAdmitted, "auth_error", 3),
    (errors.InvalidKey, "key_error", 3),
    (errors.Conflict, "conflict", 5),
    (errors.Refused, "relay_error", 2),
    (errors.BuzzError, "error", 4),
)


class _ErrorReporter:
    is_person = False
    """A person gets the bare message, and a program gets JSON."""

    def fail(self, category: str, message: str, code: int, retryable: bool = False) -> NoReturn:
        message = printable(message)
        fields = {"error": category, "message": message, "retryable": retryable}
        click.echo(message if self.is_person else msgspec.json.encode(fields), err=True)
        sys.exit(code)


class _LazyGroups(click.Group):
    """Imports only the group that is called, since agents run `buzz` many times a turn."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_GROUPS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return group_named(cmd_name) if cmd_name in _GROUPS else None


def group_named(name: str) -> click.Group:
    group: click.Group = importlib.import_module(f"{__package__}.commands.{name}").group
    return group


@click.group(
    cls=_LazyGroups, epilog=_EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.option("--relay", envvar="BUZZ_RELAY_URL", show_envvar=True, metavar="URL")
@click.option("--private-key", envvar="BUZZ_PRIVATE_KEY", show_envvar=True, help="Hex or nsec.")
@click.option("--private-key-file", envvar="BUZZ_PRIVATE_KEY_FILE", show_envvar=True)
@click.option(
    "--auth-tag", envvar="BUZZ_AUTH_TAG", show_envvar=True, help="An agent's attestation."
)
@click.option(
    "--as-me", is_flag=True, help="Use your own key and, without --relay, what buzz-tui opens."
)
@click.option(
    "--format",
    "output",
    type=click.Choice(FORMATS),
    help="compact has fewer fields, and table is for people. "
    "Default: json, or table with --as-me on a terminal.",
)
@click.version_option(__version__, prog_name="buzz")
@click.pass_context
def buzz(context: click.Context, /, as_me: bool, output: str | None, **_: object) -> None:
    """Read and write a Buzz workspace. Results are JSON, and so are errors, on stderr."""
    # An agent may have a terminal too, but it has no --as-me.
    is_person = as_me and output in (None, "table") and sys.stdout.isatty()
    context.ensure_object(_ErrorReporter).is_person = is_person
    context.params["output"] = output or ("table" if is_person else "json")


def _is_retryable(error: errors.BuzzError) -> bool:
    """Whether the same command may work later, and is known not to have taken effect."""
    from buzz_core.client.transport import failures  # Late: `--help` needs no transport.

    excepted = (failures.ResponseLost, failures.Untrusted, errors.AgentSilent)
    return isinstance(error, (errors.Unreachable, errors.Busy)) and not isinstance(error, excepted)


def main() -> None:
    reporter = _ErrorReporter()
    try:
        streams.guard()
        buzz.main(prog_name="buzz", standalone_mode=False, obj=reporter)
    except streams.OutputPipeClosed:
        sys.exit(141)  # What a shell reports for any program that a broken pipe ends.
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(1)
    except click.ClickException as error:
        flag = error.option_name if isinstance(error, click.NoSuchOption) else None
        if any(flag in option.opts for option in buzz.params):
            reporter.fail("user_error", f"{flag} is global. Put it right after `buzz`.", 1)
        reporter.fail("user_error", f"{error.format_message()} See --help.", 1)
    except click.Abort:
        sys.exit(130)
    except errors.BuzzError as error:
        category, code = next((c, n) for kind, c, n in _FAILURES if isinstance(error, kind))
        reporter.fail(category, str(error), code, _is_retryable(error))
