"""A repository to draw: an issue, and the pull request with which an agent answers it."""

from pathlib import Path

from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.client.identity import Identity
from buzz_core.client.transport.http import HttpClient
from buzz_core.local.git import with_settings
from buzz_core.protocol.git import tickets
from buzz_tui.context import Context
from tests.support.git import git, login_headers

_BEFORE = '''\
"""Check the token of a request."""

import os

from app.errors import Denied


def expected_token() -> str:
    return os.environ["API_TOKEN"]


def check(token: str | None) -> None:
    if token != expected_token():
        raise Denied("wrong token", status=401)
'''
_AFTER = _BEFORE.replace("import os", "import hmac\nimport os").replace(
    "    if token != expected_token():\n",
    """\
    if not token:
        raise Denied("no token", status=401)
    # Unlike !=, this takes as long wherever the two differ.
    if not hmac.compare_digest(token.encode(), expected_token().encode()):
""",
)
_TEST = """\
def test_a_missing_token_is_denied():
    with pytest.raises(Denied):
        check(None)
"""
_DATES = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-01-05T10:00:00Z")


async def stage(context: Context, agent: Identity, folder: Path) -> None:
    """The agent is a member of the channel that is open."""
    workspace, channel = context.workspace, context.window_state.last_channel
    repo_api = RepositoryApi(workspace.client.http)
    repo = await repo_api.create("app", "The public API", channel)
    url = repo.clone_url(workspace.relay)

    async def push(who: Identity, branch: str, files: dict[str, str]) -> str:
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text, "utf-8")
        headers = [("http.extraHeader", ": ".join(x)) for x in login_headers(who, url).items()]
        for step in (("add", "."), ("commit", "-m", branch), ("push", url, f"main:{branch}")):
            done = await git(folder, *step, **_DATES, **with_settings({}, headers))
            assert done.code == 0, done.err
        return str((await git(folder, "rev-parse", "HEAD")).out.strip())

    folder.mkdir()
    await git(folder, "init", "--initial-branch=main")
    await push(workspace.identity, "main", {"app/auth.py": _BEFORE})
    text = "`check` uses `!=`, which leaks timing."
    await repo_api.open_issue(repo, "Tokens are compared unsafely", text, ["security"])
    changed = {"app/auth.py": _AFTER, "docs/flow.png": "\0", "tests/test_auth.py": _TEST}
    tip = tickets.Tip(await push(agent, "safe-compare", changed), [url])
    text = "Uses `hmac.compare_digest`, and denies a **missing** token outright."
    pull = tickets.pull(repo, "Compare tokens in constant time", text, tip, branch="safe-compare")
    async with HttpClient(workspace.relay, agent) as http:
        await http.publish(pull)
