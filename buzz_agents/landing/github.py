"""Pull requests and issues on GitHub."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeVar
from urllib.parse import quote

import msgspec

from buzz_agents.landing import gh, remotes
from buzz_agents.landing.repository import Repository
from buzz_core.protocol.tasks.landings import Landing
from buzz_core.text import one_line

T = TypeVar("T")

_MAX_LINKS = 5
_PAGE_SIZE, _MAX_PAGES = 100, 10
_NAME = r"[\w-][\w.-]*/\.*[\w-][\w.-]*"
_REPOSITORY = re.compile(_NAME, re.ASCII)
_ISSUE_LINK = re.compile(rf"https://([\w.-]+)/({_NAME})/issues/([1-9]\d{{0,9}})\b", re.ASCII)
_PULL_LINK = re.compile(rf"https://([\w.-]+)/({_NAME})/pull/([1-9]\d{{0,9}})", re.ASCII)
_DEFAULT_SETTING = re.compile(r"remote\.(.+)\.gh-resolved")
_PASSES = ("success", "neutral", "skipped")


class User(msgspec.Struct):
    login: str = ""


class Commit(msgspec.Struct):
    sha: str


class _Repository(msgspec.Struct):
    full_name: str
    parent: "_Repository | None" = None


class PullRequest(msgspec.Struct):
    html_url: str
    state: str
    head: Commit
    merged_at: str | None = None


class Issue(msgspec.Struct):
    title: str
    body: str | None = None
    user: User | None = None


class Comment(msgspec.Struct):
    """On an issue or on a line, or a whole review."""

    node_id: str
    body: str | None = None
    user: User | None = None
    path: str = ""
    line: int | None = None
    original_line: int | None = None
    state: str = ""

    @property
    def author(self) -> str:
        return one_line(self.user.login, 60) if self.user else "someone"


class RemoteCheck(NamedTuple):
    name: str
    has_passed: bool | None
    """`None` while it runs."""
    details: str


class _Output(msgspec.Struct):
    title: str | None = None
    summary: str | None = None


class _CheckRun(msgspec.Struct):
    name: str
    conclusion: str | None = None
    html_url: str | None = None
    output: _Output = msgspec.field(default_factory=_Output)


class _CheckRuns(msgspec.Struct):
    check_runs: list[_CheckRun]


class _Status(msgspec.Struct):
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None


class _Statuses(msgspec.Struct):
    statuses: list[_Status]


@dataclass(frozen=True)
class GitHubRepository:
    host: str
    name: str

    @classmethod
    def of_remote(cls, url: str) -> Self | None:
        """Return `None` unless `gh` is installed, and signed in to that host."""
        host, path = remotes.host_and_path(url)
        found = cls(gh.api_host(host), path.removesuffix(".git"))
        return found if _REPOSITORY.fullmatch(found.name) and gh.is_signed_in(found.host) else None

    @classmethod
    def url_of(cls, remote: remotes.Remote) -> str:
        """Return the first of its addresses that is on GitHub, or else the one that is written."""
        return next(filter(cls.of_remote, remote.addresses()), remote.url)

    @classmethod
    def upstream_of(cls, remote: remotes.Remote) -> str:
        """For a fork, name the repository that takes its pull requests, unless that is itself."""
        if (own := cls.of_remote(cls.url_of(remote))) is None:
            return ""
        found = gh.api(own.host, f"repos/{own.name}", _Repository)
        if found.parent is None:
            return ""
        name = cls._default_in(remote.repository) or found.parent.full_name
        is_itself = name.lower() in (own.name.lower(), found.full_name.lower())
        return name if _REPOSITORY.fullmatch(name) and not is_itself else ""

    @classmethod
    def _default_in(cls, repository: Repository) -> str:
        """Return what `gh repo set-default` has chosen: a remote's repository, or one by name."""
        urls = remotes.urls_of(repository)
        for setting, value in repository.facts.settings:
            if match := _DEFAULT_SETTING.fullmatch(setting):
                path = (
                    remotes.host_and_path(urls.get(match[1], ""))[1] if value == "base" else value
                )
                return "/".join(path.removesuffix(".git").split("/")[-2:])
        return ""

    @classmethod
    def of_pull(cls, link: str) -> tuple[Self, int] | None:
        match = _PULL_LINK.fullmatch(link)
        return (cls(gh.api_host(match[1]), match[2]), int(match[3])) if match else None

    @classmethod
    def of_issue_in(cls, text: str) -> tuple[Self, int] | None:
        """The first on a host that `gh` is signed in to."""
        for host, name, number in _ISSUE_LINK.findall(text)[:_MAX_LINKS]:
            if gh.is_signed_in(gh.api_host(host)):
                return cls(gh.api_host(host), name), int(number)
        return None

    def open_pull(self, landing: Landing, title: str, text: str) -> PullRequest:
        """For a branch of this repository. If it has an open one already, that is returned."""
        base, owner = replace(self, name=landing.upstream or self.name), self.name.partition("/")[0]
        head = f"{owner}:{landing.branch}"
        if found := base._api(f"pulls?state=open&head={quote(head, safe='')}", list[PullRequest]):
            return found[0]
        fields = {"title": title, "body": text, "head": landing.branch, "base": landing.into}
        if landing.upstream:
            fields["head"] = head
        if landing.upstream.lower().startswith(f"{owner.lower()}/"):  # `head` cannot tell which.
            fields["head_repo"] = self.name
        return base._api("pulls", PullRequest, fields)

    def pull(self, number: int) -> PullRequest:
        return self._api(f"pulls/{number}", PullRequest)

    def commits_in(self, number: int) -> list[str]:
        found = _pages(lambda page: self._api(f"pulls/{number}/commits?{page}", list[Commit]))
        return [each.sha for each in found]

    def issue(self, number: int) -> tuple[Issue, list[Comment]]:
        return self._api(f"issues/{number}", Issue), self._comments(f"issues/{number}/comments")

    def comments_on(self, number: int) -> list[Comment]:
        """A review that is pending is its author's own draft."""
        paths = (f"pulls/{number}/reviews", f"pulls/{number}/comments", f"issues/{number}/comments")
        return [x for path in paths for x in self._comments(path) if x.state != "PENDING"]

    def checks_on(self, commit: str) -> list[RemoteCheck]:
        start = f"commits/{quote(commit, safe='')}"
        runs = _pages(lambda page: self._api(f"{start}/check-runs?{page}", _CheckRuns).check_runs)
        statuses = _pages(lambda page: self._api(f"{start}/status?{page}", _Statuses).statuses)
        found = [
            _check(x.name, x.conclusion, (x.output.title, x.output.summary, x.html_url))
            for x in runs
        ]
        return found + [_check(x.context, x.state, (x.description, x.target_url)) for x in statuses]

    def _comments(self, path: str) -> list[Comment]:
        return _pages(lambda page: self._api(f"{path}?{page}", list[Comment]))

    def _api(self, path: str, shape: type[T], fields: dict[str, str] | None = None) -> T:
        return gh.api(self.host, f"repos/{self.name}/{path}", shape, fields)


def _pages(read: Callable[[str], list[T]]) -> list[T]:
    found: list[T] = []
    for page in range(1, _MAX_PAGES + 1):
        found += read(f"per_page={_PAGE_SIZE}&page={page}")
        if len(found) < page * _PAGE_SIZE:
            break
    return found


def _check(name: str, outcome: str | None, details: Iterable[str | None]) -> RemoteCheck:
    has_passed = None if outcome in (None, "pending") else outcome in _PASSES
    return RemoteCheck(one_line(name, 80), has_passed, "\n".join(filter(None, details)))
