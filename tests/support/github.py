"""The part of GitHub's REST API that a landing uses, written from its docs, on a Unix socket."""

import itertools
import os
import tempfile
from collections import defaultdict
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from tests.support import sandboxed
from tests.support.peers import installed
from tests.support.sandboxed import git, write

TOKEN = "dummy-github-token"
REPOSITORY = "ada/shop"


class Request(NamedTuple):
    host: str
    method: str
    path: str
    token: str


class GitHub:
    """Every host has the one repository, whose commits are in `bare`."""

    def __init__(self, bare):
        self.bare, self.variables = bare, {}
        self.requests, self.unknown = [], []
        self.pulls, self.issues = {}, {}
        self.forks = {}
        """The bare repository of each, by its name."""
        self.refusals = {}
        """The status and answer for a method, or for the end of a path."""
        self._lists = defaultdict(list)
        self._numbers, self._ids = itertools.count(1), itertools.count(1000)

    def open_issue(self, title, body, host="github.com"):
        number = next(self._numbers)
        self.issues[number] = self._written("carol", body, number=number, title=title)
        return f"https://{host}/{REPOSITORY}/issues/{number}"

    def comment(self, number, body, by="carol"):
        self._lists[f"issues/{number}/comments"].append(self._written(by, body))

    def comment_on_line(self, number, body, path, line):
        """Its `line` is null, as it is once the line has changed."""
        fields = {"path": path, "line": None, "original_line": line, "side": "RIGHT"}
        self._lists[f"pulls/{number}/comments"].append(self._written("carol", body, **fields))

    def review(self, number, state, body=""):
        self._lists[f"pulls/{number}/reviews"].append(self._written("carol", body, state=state))

    def check(self, commit, name, conclusion, summary=None):
        status = "completed" if conclusion else "in_progress"
        output = {"title": None, "summary": summary, "text": None, "annotations_count": 0}
        run = {"name": name, "status": status, "conclusion": conclusion, "output": output}
        self._lists[f"commits/{commit}/check-runs"].append(run | {"html_url": None})

    def status(self, commit, context, state):
        status = {"context": context, "state": state, "description": None, "target_url": None}
        self._lists[f"commits/{commit}/status"].append(status)

    def close(self, number, *, merges=False, at=""):
        """A closed one no longer follows its branch. `at` is the last commit that it saw."""
        pull = self._pull(number)
        pull["head"]["sha"] = at or pull["head"]["sha"]
        pull |= {"state": "closed", "merged_at": "2026-01-26T19:01:12Z" if merges else None}

    def looks_at(self, number):
        return sum(each.path.endswith(f"/pulls/{number}") for each in self.requests)

    async def answer(self, request):
        token = request.headers.get("Authorization", "").rpartition(" ")[2]
        self.requests.append(Request(request.host, request.method, request.path, token))
        start = "" if request.host.startswith("api.") else "/api/v3"
        path = request.path.removeprefix(f"{start}/repos/").removeprefix(f"{REPOSITORY}/")
        fields = await request.json() if request.method == "POST" else None
        refusal = self.refusals.get(request.method) or self.refusals.get(path.rpartition("/")[2])
        if token != TOKEN:
            refusal = 401, {"message": "Bad credentials"}
        status, answer = refusal or self._answer(request, path, fields)
        return web.json_response(answer, status=status)

    def _answer(self, request, path, fields):
        size = min(int(request.query.get("per_page", 30)), 100)
        page = slice(first := size * (int(request.query.get("page", 1)) - 1), first + size)
        listed = self._lists[path]
        match request.method, *path.split("/"):
            case "GET", _, _ if path in (REPOSITORY, *self.forks):
                parent = {"parent": {"full_name": REPOSITORY}} if path in self.forks else {}
                return 200, {"full_name": path, "fork": bool(parent), **parent}
            case "POST", "pulls":
                return self._open_pull(request.host.removeprefix("api."), **fields)
            case "GET", "pulls":
                state, head = request.query.get("state", "open"), request.query.get("head")
                found = [x for x in map(self._pull, self.pulls) if state in (x["state"], "all")]
                return 200, [x for x in found if head in (None, x["head"]["label"])][page]
            case "GET", "pulls", number if int(number) in self.pulls:
                return 200, self._pull(int(number))
            case "GET", "pulls", number, "commits":
                pull = self._pull(int(number))
                span = f"{pull['base']['ref']}..{pull['head']['sha']}"
                commits = git(self._folder_of(pull), "rev-list", "--reverse", span).split()
                return 200, [{"sha": each} for each in commits][page]
            case "GET", "issues", number if int(number) in self.issues:
                return 200, self.issues[int(number)]
            case ("GET", "pulls", _, "reviews" | "comments") | ("GET", "issues", _, "comments"):
                return 200, listed[page]
            case "GET", "commits", _, "check-runs":
                return 200, {"total_count": len(listed), "check_runs": listed[page]}
            case "GET", "commits", commit, "status":
                return 200, {"sha": commit, "total_count": len(listed), "statuses": listed[page]}
        self.unknown.append(f"{request.method} {request.host}{request.path}")
        return 404, {"message": "Not Found"}

    def _open_pull(self, host, title, head, base, body=None, head_repo=None):
        owner, _, branch = head.rpartition(":")
        label = f"{owner or 'ada'}:{branch}"
        source = head_repo or (f"{owner}/shop" if owner else REPOSITORY)
        if any(x["state"] == "open" and x["head"]["label"] == label for x in self.pulls.values()):
            return invalid(f"A pull request already exists for {label}.")
        number = next(self._numbers)
        self.pulls[number] = self._written("ada", body, number=number, title=title) | {
            "html_url": f"https://{host}/{REPOSITORY}/pull/{number}",
            "state": "open",
            "merged_at": None,
            "head": {"label": label, "ref": branch, "repo": {"full_name": source}},
            "base": {"label": f"ada:{base}", "ref": base},
        }
        return 201, self._pull(number)

    def _pull(self, number):
        if (pull := self.pulls[number])["state"] == "open":
            pull["head"]["sha"] = git(
                self._folder_of(pull), "rev-parse", pull["head"]["ref"]
            ).strip()
        return pull

    def _folder_of(self, pull):
        return self.forks.get(pull["head"]["repo"]["full_name"], self.bare)

    def _written(self, by, body, **fields):
        """`by` is `None` for an account that was deleted."""
        id_ = next(self._ids)
        user = by and {"login": by}
        return {"id": id_, "node_id": f"N_{id_}", "user": user, "body": body, **fields}


def invalid(message):
    errors = [{"resource": "PullRequest", "code": "custom", "message": message}]
    return 422, {"message": "Validation Failed", "errors": errors}


def sign_in(home, *hosts):
    logins = "".join(f"{x}:\n  user: ada\n  oauth_token: {TOKEN}\n" for x in hosts)
    write(home / ".config/gh/hosts.yml", logins, 0o600)


@asynccontextmanager
async def running_github(bare, home):
    """With its `variables`, the real `gh` reaches only this, and is signed in to github.com."""
    github, settings = GitHub(bare), home / ".config/gh"
    await (runner := web.ServerRunner(web.Server(github.answer))).setup()
    async with sandboxed.web() as elsewhere:
        # The path of a test's own folder is too long for a socket.
        with tempfile.TemporaryDirectory() as folder:
            await web.UnixSite(runner, socket := Path(folder, "github")).start()
            write(settings / "config.yml", f'version: "1"\nhttp_unix_socket: {socket}\n')
            sign_in(home, "github.com")
            github.variables = {
                "HOME": str(home),
                "GH_CONFIG_DIR": str(settings),
                "PATH": f"{installed('gh/bin/gh').parent}:{os.defpath}",
                "GH_TELEMETRY_SAMPLE_RATE": "100",  # Any that is on shows as an unknown request.
                "GH_TELEMETRY_ENDPOINT_URL": elsewhere.proxy,
                **dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY"), elsewhere.proxy),
            }
            try:
                yield github
            finally:
                await runner.cleanup()
    assert not elsewhere.requests and not github.unknown, (elsewhere.requests, github.unknown)
    assert all("/repos/" in each.path for each in github.requests), github.requests
