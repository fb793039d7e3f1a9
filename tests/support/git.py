"""The real `git`, with none of the developer's settings, and a repository on a running relay."""

import asyncio
import os
import time
from dataclasses import dataclass
from pathlib import Path

from buzz_core.local.git import with_settings
from buzz_core.nostr import nip98
from buzz_core.protocol import tags
from buzz_core.protocol.chat.system import SystemLine
from buzz_core.protocol.git import repos
from buzz_core.protocol.git.repos import RepoName
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members
from tests.support.programs import Finished

PLAIN_GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    **{f"GIT_{who}_NAME": "Ada" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "ada@example.com" for who in ("AUTHOR", "COMMITTER")},
}


async def git(folder, *arguments, **variables):
    pipe, environment = asyncio.subprocess.PIPE, os.environ | PLAIN_GIT | variables
    process = await asyncio.create_subprocess_exec(
        "git", "-C", folder, *arguments, env=environment, stdout=pipe, stderr=pipe
    )
    out, err = await process.communicate()
    return Finished(process.returncode, out.decode(), err.decode(errors="replace"))


def login_headers(identity, url, *, attested=True):
    login = nip98.login_for_git(url, time.time()).sign(identity.keys)
    headers = {"Authorization": nip98.header_for(login)}
    if identity.attestation and attested:
        headers["x-auth-tag"] = identity.attestation.to_json()
    return headers


@dataclass
class Project:
    """A hosted repository, and one working copy from which anyone may act."""

    name: RepoName
    url: str
    folder: Path
    channel: str
    owner: object
    announcement: object

    async def git(self, peer, *arguments, attested=True):
        headers = login_headers(peer.identity, self.url, attested=attested).items()
        settings = [("http.extraHeader", f"{name}: {value}") for name, value in headers]
        return await git(self.folder, *arguments, **with_settings({}, settings))

    async def push(self, peer, *refs, attested=True):
        return await self.git(peer, "push", self.url, *refs, attested=attested)

    async def remote(self, peer=None):
        listing = await self.git(peer or self.owner, "ls-remote", self.url)
        assert listing.code == 0, listing.err
        return {ref: commit for commit, ref in map(str.split, listing.out.splitlines())}

    async def commit(self, files=None, message="Change"):
        for name, content in (files or {}).items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            data = content if isinstance(content, bytes) else content.encode()
            (self.folder / name).write_bytes(data)
        await git(self.folder, "add", "--all")
        assert (await git(self.folder, "commit", "--allow-empty", "-m", message)).code == 0
        return (await git(self.folder, "rev-parse", "HEAD")).out.strip()

    async def lines(self):
        """What the channel was told of its refs after the first push, as (type, actor, refs)."""
        events = await self.owner.read(tags.channel_filter(self.channel, [Kind.SYSTEM]))
        reports = [SystemLine.parse(x).report for x in sorted(events, key=tags.order_of)]
        return [(x.type, x.actor, x.refs) for x in reports if x.refs][1:]

    async def add(self, peer, role=None):
        await self.owner.publish(members.add(self.channel, peer.key, role))
        return peer

    async def amend(self, change, *arguments):
        self.announcement = await self.owner.publish(change(self.announcement, *arguments))


async def project_on(relay, folder, owner=None, channel=None, id_="app"):
    """By default it is bound to a new private channel. Its branch `main` has one commit."""
    owner = owner or await relay.peer()
    channel = channel or await owner.create("code", private=True)
    announcement = await owner.publish(repos.announce(id_, channel=channel))
    name = RepoName(owner.key, id_)
    folder.mkdir(parents=True)
    await git(folder, "init", "--initial-branch=main")
    project = Project(name, name.clone_url(relay.address), folder, channel, owner, announcement)
    await project.commit({"README.md": "# App\n"}, "Start")
    pushed = await project.push(owner, "main")
    assert pushed.code == 0, pushed.err
    return project
