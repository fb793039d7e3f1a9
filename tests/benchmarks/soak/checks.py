"""Compare what was acknowledged with what the relay and git hold. Each check yields violations."""

import subprocess
from collections import Counter, defaultdict

from buzz_core.protocol import tags
from buzz_core.protocol.agents import decisions
from buzz_core.protocol.agents.decisions import Decision
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.kinds import MESSAGE_KINDS
from tests.benchmarks.soak.work import (
    ALLOWED,
    DENIED,
    IGNORED,
    MESSAGE,
    gives_a_reason,
    name_in,
)
from tests.support.sandboxed import git

_IDS_PER_ORDER = 40


class Checks:
    def __init__(self, scene, work):
        self._scene, self._work = scene, work
        self.done = Counter()
        """How much work was completed."""

    async def violations(self):
        witness, self._messages = self._scene.witness, []
        for channel in self._scene.channels.values():
            events = await self._query(tags.channel_filter(channel, MESSAGE_KINDS))
            self._messages += map(Message.parse, events)
        self._mine = [x for x in self._messages if x.author == witness.me]
        self._replies = defaultdict(list)
        for message in (x for x in self._messages if x.author != witness.me):
            self._replies[message.root].append(message)
        return [
            *self._posts(),
            *self._answers(),
            *[each async for each in self._actions()],
            *self._landings(),
            *self._changes(),
            *self._folder(),
            *[each async for each in self._client()],
        ]

    async def _query(self, wanted):
        witness = self._scene.witness
        return await witness.retry(lambda: witness.http.query_all(wanted))

    def _posts(self):
        stored = Counter(name_in(x.text) for x in self._mine)
        for post in self._work.posts.values():
            if stored[post.name] > 1:
                yield f"Stored twice: {post.name}"
            elif not stored[post.name] and (post.is_acknowledged or post.message):
                yield f"Message lost: {post.name}"
        self.done["messages stored"] = len(stored)

    def _answers(self):
        """An answer counts for the request that it names, or else for its thread's first."""
        threads = defaultdict(list)
        for message in self._mine:
            threads[message.root].append(self._work.posts[name_in(message.text)])
        for root, posts in threads.items():
            replies = self._replies[root]
            answers = Counter(name_in(x.text) or posts[-1].name for x in replies if not x.is_notice)
            reasons = sum(map(gives_a_reason, replies))
            for post in (x for x in posts if x.sort not in (MESSAGE, IGNORED)):
                if (count := answers.pop(post.name, 0)) > 1:
                    yield f"Answered {count} times: {post.name} ({post.sort}) in {root}"
                elif count:
                    self.done[f"requests answered ({post.sort})"] += 1
                elif (reasons := reasons - 1) >= 0:
                    self.done["requests given a reason instead"] += 1
                else:
                    yield f"Not answered: {post.name} ({post.sort}) in {root}"
            self.done["reasons given for a request that was answered too"] += max(reasons, 0)
            if answers:
                yield f"Answered in the wrong thread: {[*answers]} in {root}"

    async def _actions(self):
        """A turn that is tried again asks again, so an action may run once for each allowance."""
        witness, effects = self._scene.witness, self._work.effects
        keys = witness.identity.keys
        made = [Decision.decrypt(x, keys) for x in await self._query(decisions.made_by(witness.me))]
        allowances = Counter(self._work.approvals[x.approval_id].name for x in made if x.allows)
        for approval in self._work.decisions - {x.approval_id for x in made}:
            yield f"Decision lost: {approval}"
        for message in self._mine:
            post = self._work.posts[name_in(message.text)]
            if post.sort not in (ALLOWED, DENIED, IGNORED):
                continue
            runs, allowed = effects[post.name], allowances[post.name]
            is_answered = any(not x.is_notice for x in self._replies[message.id])
            if runs > allowed:
                yield f"Ran {runs} times, and was allowed {allowed} times: {post.name}"
            if not runs and post.sort == ALLOWED and is_answered:
                yield f"Allowed and answered, but never ran: {post.name}"
            self.done["actions run"] += runs
            self.done["actions run again, on a new allowance"] += max(runs - 1, 0)
            self.done["actions left unanswered"] += post.sort == IGNORED

    def _landings(self):
        project = self._scene.project
        log = [line.split(" ", 1) for line in git(project, "log", "--format=%H %s").splitlines()]
        for task, commit in self._work.landings.items():
            commits = [id_ for id_, subject in log if subject == f"Land {task}"]
            if len(commits) > 1:
                yield f"Landed {len(commits)} times: {task}"
            elif commit and commits != [commit]:
                yield f"Landing lost: {task} as {commit}"
            self.done["tasks landed"] += bool(commit)

    def _changes(self):
        found = Counter(git(self._scene.project, "grep", "", "HEAD").splitlines())
        for change in (x for x in self._work.effects if "-" in x):
            task = change.partition("-")[0]
            counts = [found[f"HEAD:{task}.{end}:{change}"] for end in "ab"]
            if counts == [1, 1]:
                self.done["changes landed"] += 1
            elif self._work.landings.get(task):
                yield f"Change lost or repeated: {change} is in its two files {counts} times"
        for _, path, text in (line.split(":", 2) for line in found):
            if path.endswith((".a", ".b")) and not text.startswith(f"{path[:-2]}-"):
                yield f"Change in the wrong task: {text} in {path}"

    def _folder(self):
        project = self._scene.project
        if left := _left_by_a_landing(project):
            yield f"A landing was left unfinished: {left}"
        yield from half_changes(project)
        fsck = subprocess.run(["git", "-C", project, "fsck", "--no-dangling"], capture_output=True)
        if fsck.returncode:
            yield f"The repository is damaged: {fsck.stdout + fsck.stderr}"

    async def _client(self):
        order = self._scene.client.order
        for text, refusal in (await order("unsent"))["entries"]:
            yield f"Left in the outbox: {text[:40]} ({refusal})"
        for channel in self._scene.channels.values():
            ids = [x.id for x in self._messages if x.channel == channel]
            for start in range(0, len(ids), _IDS_PER_ORDER):
                answer = await order("lacking", channel, ids[start : start + _IDS_PER_ORDER])
                for id_ in answer["ids"] if answer else ["a channel's history"]:
                    yield f"The client lacks {id_}"


def half_changes(project):
    """Unless a landing holds git's lock, the owner's files are those of the branch."""
    head = git(project, "rev-parse", "HEAD")
    if not _left_by_a_landing(project):
        status = git(project, "--no-optional-locks", "status", "--porcelain")
        if status and not _left_by_a_landing(project) and head == git(project, "rev-parse", "HEAD"):
            yield f"The owner's folder is half changed: {status.splitlines()[:4]}"


def _left_by_a_landing(project):
    return [name for name in ("index.lock", "buzz-landing") if (project / ".git" / name).exists()]
