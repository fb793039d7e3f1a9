"""Local git clones: making one, adding the relay as a remote, and resolving commits."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from buzz_agents import git_login
from buzz_agents.cli.common import output
from buzz_agents.cli.common.context import caller
from buzz_agents.git_login import Setting
from buzz_core.client.api.queries import Queries
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.local import git
from buzz_core.local.files import home, writing
from buzz_core.protocol.people import profiles
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import one_line

_MAX_OUTPUT_BYTES = 2**20


async def clone(queries: Queries, url: str, folder: Path) -> None:
    with writing(folder):
        if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
            raise InvalidInput(
                f"{one_line(str(folder))} exists already. Name another folder after the id, or, "
                "if that is this project, run `buzz repos connect` in it."
            )
    settings = _login_settings(queries)
    signer = queries.http.identity.signer
    unsaved = (signer.git_settings if signer else git.proxy_settings)(queries.http.relay)
    if sys.stderr.isatty():
        output.report(f"Cloning into {folder}…")
    command = ("clone", "--quiet", "--", url, folder)
    await git.output_of(*command, limit=_MAX_OUTPUT_BYTES, settings=[*settings, *unsaved])
    await _configure(queries, folder, settings)


async def connect(queries: Queries, url: str, folder: Path, remote: str | None) -> str:
    """Return the remote's name. One that points elsewhere is never changed."""
    if remote and remote.startswith("-"):
        raise InvalidInput("Git would read that remote's name as a flag. Leave out the dash.")
    try:
        names = (await _git(folder, "remote")).split()
    except git.GitFailed as failure:
        raise InvalidInput(
            f"{one_line(str(folder))} is no repository that git can use ({failure}). "
            "Run `git init` there first, or use `buzz repos clone`."
        ) from None
    urls = {name: await _setting(folder, f"remote.{name}.url") for name in names}
    same = (url, url.replace("https://", "http://", 1))  # It may be from before the relay had TLS.
    ours = next((name for name in names if urls[name] in same), None)
    remote = remote or ours or ("buzz" if "origin" in names else "origin")
    if remote not in names:
        await _set_remote(queries, folder, "add", remote, url)
    elif urls[remote] not in same:
        raise InvalidInput(f"The remote “{remote}” points elsewhere. Name another with --remote.")
    elif urls[remote] != url:
        await _set_remote(queries, folder, "set-url", remote, url)
    await _configure(queries, folder, _login_settings(queries))
    return remote


async def resolve_commit(name: str) -> str:
    wanted = ("--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    try:
        return await _git(Path(), "rev-parse", *wanted)
    except git.GitFailed:
        raise InvalidInput(
            f"Git knows no commit “{one_line(name, 70)}” in this folder. "
            "Run this in the clone, or give the commit's whole id."
        ) from None


async def merge_base(commit: str, branches: Sequence[str]) -> str | None:
    """Return the merge base with the first of `branches` that the current folder has."""
    for branch in branches:
        with suppress(BuzzError):
            fork = await _git(Path(), "merge-base", "--end-of-options", branch, commit)
            return None if fork == commit else fork
    return None


async def _set_remote(queries: Queries, folder: Path, verb: str, remote: str, url: str) -> None:
    try:
        await _git(folder, "remote", verb, "--", remote, url)
    except git.GitFailed as failure:
        if not queries.http.identity.signer:
            raise
        raise InvalidInput(
            f"The remote was not saved ({failure}). A sandbox may keep a clone's settings "
            f"read-only. Git needs no remote if you name the URL: git push {url} BRANCH"
        ) from None


def _login_settings(queries: Queries) -> list[Setting]:
    """Return the settings with which git acts as the caller, from any later shell."""
    if queries.http.identity.signer:
        return []  # A sandbox's variables do that, and the host would run a stored helper.
    who = caller()
    relay = queries.http.relay
    if who.as_me:
        # An empty --relay means your own workspace, whatever BUZZ_RELAY_URL says by then.
        named = relay.link if who.relay else ""
        return git_login.settings(relay, ["--as-me", f"--relay={named}"], home())
    flags = [f"--relay={relay.link}"]
    if who.private_key_file and not who.private_key:
        flags.append(f"--private-key-file={Path(who.private_key_file).expanduser().absolute()}")
    unsaved = {"BUZZ_PRIVATE_KEY": who.private_key, "BUZZ_AUTH_TAG": who.auth_tag}
    for variable, value in unsaved.items():
        if value is not None and os.environ.get(variable, "") != value:
            os.environ[variable] = value
            output.write_notice(
                "unsaved", f"A clone keeps no login. Set {variable} when you run git."
            )
    return git_login.settings(relay, flags)


async def _configure(queries: Queries, folder: Path, settings: Sequence[Setting]) -> None:
    written = set()
    for name, value in [*settings, *await _missing_author(queries, folder)]:
        how = "--add" if name in written else "--replace-all"
        try:
            await _git(folder, "config", "--local", how, name, value)
        except git.GitFailed:
            if not queries.http.identity.signer:
                raise
            output.write_notice(
                "unsaved",
                f"This clone's settings are read-only. To commit: git -c {name}=… commit",
            )
        written.add(name)


async def _missing_author(queries: Queries, folder: Path) -> list[Setting]:
    if os.environ.get("EMAIL") or await _setting(folder, "user.email"):
        return []
    record = await queries.current(profiles.of([queries.me]))
    profile = Profile.parse(record) if record else Profile.unknown(queries.me)
    by_key = f"{queries.http.identity.keys.npub}@{queries.http.relay.host}"
    address = one_line(profiles.handle_of(record)) if record else ""
    name = await _setting(folder, "user.name") or profile.name
    return [("user.name", name), ("user.email", address or by_key)]


async def _setting(folder: Path, name: str) -> str:
    return await _git(folder, "config", "--default=", "--get", name)


async def _git(folder: Path, *arguments: str) -> str:
    return os.fsdecode(
        await git.output_of("-C", folder, *arguments, limit=_MAX_OUTPUT_BYTES)
    ).strip()
