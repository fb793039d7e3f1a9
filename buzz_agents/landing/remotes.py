"""Fetch from and push to one of the project's remotes."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from subprocess import CompletedProcess
from urllib.parse import urlsplit

from buzz_agents.checkouts import git
from buzz_agents.landing.repository import BRANCHES, Repository
from buzz_core.errors import Conflict, InvalidInput, Refused
from buzz_core.text import one_line

Settings = Sequence[tuple[str, str]]

_SSH_SECONDS, _LISTING_SECONDS = 10, 60
_URL_SETTING = re.compile(r"remote\.(.+)\.url")
_SCP_ADDRESS = re.compile(r"(?:[^@/]+@)?([^:/]+):(?!//)(.*)")
_OWNER_AND_REPOSITORY = re.compile(r"(?<=[:/])[\w.-]+/[\w.-]+?(?=(\.git)?/?$)")
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^?\s]*)\?[^'\s]*")
_PRINTED_LINK = re.compile(r"^remote:.*?(https?://[!-~]{1,400})", re.MULTILINE)
_OF_A_PULL_REQUEST = re.compile(r"/(pulls?|pull-requests|merge_requests|compare)\b")


def urls_of(repository: Repository) -> dict[str, str]:
    """By the remotes' names, as they are written."""
    named = ((_URL_SETTING.fullmatch(name), url) for name, url in repository.facts.settings)
    return {match[1]: url for match, url in reversed(list(named)) if match}


def host_and_path(url: str) -> tuple[str, str]:
    if scp := _SCP_ADDRESS.fullmatch(url):
        return scp[1].lower(), scp[2].strip("/")
    try:
        parts = urlsplit(url)
    except ValueError:
        return "", ""
    return parts.hostname or "", parts.path.strip("/")


@dataclass(frozen=True)
class Remote:
    repository: Repository
    name: str
    url: str
    login: Callable[[str], Settings]
    """Gives git's settings for a URL. Where there are none, the owner's own login is used."""
    is_in_settings: bool = True

    @classmethod
    def chosen(
        cls, repository: Repository, named: str, branch: str, login: Callable[[str], Settings]
    ) -> "Remote":
        urls = urls_of(repository)
        if not urls:
            raise InvalidInput(
                "The project has no remote. Add one with `git remote add`, or put it on this "
                "relay with `buzz --as-me repos connect`."
            )
        if named and named not in urls:
            listed = one_line(", ".join(sorted(urls)))
            raise InvalidInput(f"The project has no such remote. It has: {listed}")
        tracked = repository.setting(f"branch.{branch}.remote")
        # `gh repo fork` leaves the branch tracking upstream, and calls the fork origin.
        usual = (named, tracked if tracked != "upstream" else "", "origin", tracked, *sorted(urls))
        name = next(each for each in usual if each in urls)
        return cls(repository, name, urls[name], login)

    def for_repository(self, name: str) -> "Remote":
        """Return another OWNER/REPO of its host, reached in the same way. With no name, itself."""
        if not name:
            return self
        urls = (_OWNER_AND_REPOSITORY.subn(name, url, count=1) for url in self.addresses())
        url = next((url for url, count in urls if count), self.url)
        return replace(self, name=name, url=url, is_in_settings=False)

    def addresses(self) -> Iterator[str]:
        """Yield its URL as written, then after `insteadOf`, then with an SSH alias's real host."""
        yield self.url
        url = self.repository.answer("ls-remote", "--get-url", "--", self.name) or self.url
        if url != self.url:
            yield url
        alias, path = host_and_path(url)
        if scp := _SCP_ADDRESS.fullmatch(url):
            alias = scp[1]  # SSH tells capitals apart.
        is_ssh = scp or url.startswith("ssh://")
        if is_ssh and (host := self._ssh_host(alias)) not in ("", alias.lower()):
            yield f"ssh://{host}/{path}"

    def _ssh_host(self, alias: str) -> str:
        """`-G` prints the settings, and makes no connection."""
        variables = self.repository.variables
        ssh = variables.get("GIT_SSH_COMMAND") or self.repository.setting("core.sshCommand")
        with suppress(OSError, subprocess.TimeoutExpired):
            printed = subprocess.run(
                ["/bin/sh", "-c", f'{ssh or "ssh"} -G -- "$1"', "ssh", alias],
                cwd=self.repository.root,
                env=variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_SSH_SECONDS,
            ).stdout
            if found := re.search(rb"(?m)^hostname (\S+)$", printed):
                return os.fsdecode(found[1])
        return ""

    def branches(self, *names: str) -> tuple[str, dict[str, str]]:
        """Return its default branch, and the commits of that and of those of these that it has."""
        patterns = ("HEAD", *(BRANCHES + name for name in names if name))
        listing = ("ls-remote", "--symref", "--", self.name, *patterns)
        values = [x.split("\t") for x in self._ask(*listing, seconds=_LISTING_SECONDS).splitlines()]
        named = (value for value, ref in values if ref == "HEAD" and value.startswith("ref: "))
        default = next(named, "").removeprefix(f"ref: {BRANCHES}")
        commits = {ref: value for value, ref in values if not value.startswith("ref: ")}
        commits[BRANCHES + default] = commits.pop("HEAD", "")
        wanted = filter(None, (default, *names))
        return default, {x: commits[BRANCHES + x] for x in wanted if commits.get(BRANCHES + x)}

    def fetch(self, branch: str, commit: str) -> None:
        if not self.repository.commit_of(commit):
            quiet = ("--quiet", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no")
            self._ask("fetch", *quiet, "--", self.name, BRANCHES + branch)

    def push(self, commit: str, branch: str) -> str:
        """It never forces. Return the link that the host prints, if there is one."""
        if (self.repository.facts.common / "lfs/objects").is_dir() and not self.login(self.url):
            self._ask("lfs", "push", "--", self.name, commit)  # Its hook would have done this.
        only_this = ("--porcelain", "--no-follow-tags", "--recurse-submodules=no")
        done = self._attempt("push", *only_this, "--", self.name, f"{commit}:{BRANCHES}{branch}")
        if b"[rejected]" in done.stdout:
            raise Conflict(f"Someone else has just pushed to {branch}. Name another branch.")
        if done.returncode:
            raise Refused(
                f"{self.name} refused {branch}: {_cause(done)}. Fix that, and land again."
            )
        links = _PRINTED_LINK.findall(done.stderr.decode(errors="replace"))
        # A host also prints notices, such as of weak dependencies.
        likely = [*filter(_OF_A_PULL_REQUEST.search, links), *links]
        return _LOGIN.sub("", likely[0]) if likely else ""

    def _ask(self, *arguments: str, seconds: float = git.SECONDS) -> str:
        if (done := self._attempt(*arguments, seconds=seconds)).returncode:
            raise Refused(
                f"Git cannot use the remote {self.name}: {_cause(done)}. It must work with no "
                "question on the agent's machine, so try `git fetch` there."
            )
        return os.fsdecode(done.stdout)

    def _attempt(self, *arguments: str, seconds: float = git.SECONDS) -> CompletedProcess[bytes]:
        # A URL may hold a token, so it is never an argument.
        own = [] if self.is_in_settings else [(f"remote.{self.name}.url", self.url)]
        settings = [*own, *self.login(self.url)]
        return self.repository.attempt(*arguments, settings=settings, seconds=seconds)


def _cause(done: CompletedProcess[bytes]) -> str:
    """A remote's URL may hold a token."""
    refused = [line for line in done.stdout.splitlines() if line.startswith(b"!")]
    lines = [x for x in done.stderr.splitlines() if not x.startswith((b"hint:", b"error: failed"))]
    text = b" ".join([*(x.rpartition(b"\t")[2] for x in refused), *lines]).decode(errors="replace")
    return one_line(_QUERY.sub(r"\1", _LOGIN.sub("", text)), 300).rstrip(".")
