"""The git settings that sign in to one relay, by `buzz repos credential` or by a signer."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from buzz_agents import shims
from buzz_core.client.signer_link import SignerLink
from buzz_core.local import git
from buzz_core.nostr.address import RelayAddress

VARIABLE = "GIT_CONFIG_PARAMETERS"
"""What `git -c` sets. Codex can hide GIT_CONFIG_KEY_0 for its name, and then no git would run."""

Setting = tuple[str, str]


def settings(relay: RelayAddress, flags: Sequence[str], home: Path | None = None) -> list[Setting]:
    """`flags` tell `buzz` who is calling. They are stored and shown, so they hold no secret."""
    helper = shlex.join([*shims.command_of(shims.PROGRAMS["buzz"]), *flags, "repos", "credential"])
    assignment = f"BUZZ_HOME={shlex.quote(str(home))} " if home else ""
    return [
        # The empty value drops earlier helpers, which would save a login or give another's.
        (f"credential.{relay.http}.helper", ""),
        (f"credential.{relay.http}.helper", f"!{assignment}{helper}"),
        (f"credential.{relay.http}.useHttpPath", "true"),
        # From 2.46 git then asks the helper first, which starts your own workspace if needed.
        (f"http.{relay.http}.proactiveAuth", "auto"),
        *git.pin_settings(relay),
    ]


def through_signer(relay: RelayAddress, signer: SignerLink) -> dict[str, str]:
    return {VARIABLE: _quoted(signer.git_settings(relay))}


def _quoted(given: Iterable[Setting]) -> str:
    """Git reads only this one form of the shell's quoting."""
    escaped = (f"{name}={value}".replace("'", r"'\''") for name, value in given)
    return " ".join(f"'{each}'" for each in escaped)
