"""The work that goes on during the faults, and the record of what was asked and acknowledged."""

import asyncio
import itertools
import os
import re
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random

from buzz_core.client.subscription import InMemorySubscriber, Subscription
from buzz_core.protocol.chat.messages import Message, RequestStatus
from tests.benchmarks.soak.scene import CHANNELS

MESSAGE, MENTION, CHANGE = "message", "mention", "change"
ALLOWED, DENIED, IGNORED = "allowed", "denied", "ignored"
_REASONS = (RequestStatus.FAILED, RequestStatus.REFUSED)
_POLL_SECONDS = 0.1

# Each try makes its own change, in two files, and reports it only once it is made.
_CHANGE = (
    "change={task}-$(od -An -N6 -tx1 /dev/urandom | tr -d ' '); echo $change >>{task}.a && "
    "echo $change >>{task}.b && echo $change >{effects}; {git}"
)
_GIT = ("true", "git add -A; git commit -qm Step")


def name_in(text):
    """Each post of the owner's has a name, which an answer repeats."""
    return (found := re.search(r"\bn\d+\b", text)) and found[0]


def gives_a_reason(message):
    """A runtime whose `buzz` failed may have no closing text either."""
    return message.status in _REASONS or (message.is_notice and "nothing posted" in message.text)


@dataclass
class Post:
    name: str
    sort: str
    is_acknowledged: bool = False
    """Whether the client has said that its outbox holds it."""
    message: Message | None = None
    """As the relay first delivered it."""


class Work:
    def __init__(self, scene, seed):
        self._scene, self._seed = scene, seed
        self._numbers = itertools.count(1)
        self._replies = defaultdict(list)
        self._reported = bytearray()
        self.posts: dict[str, Post] = {}
        self.landings: dict[str, str | None] = {}
        """For each task, the commit that the client was told of."""
        self.approvals: dict[str, Post] = {}
        """By id, those that the client has shown."""
        self.decisions: set[str] = set()
        """The approvals that the client has said it answered."""
        self.in_flight: set[str] = set()
        self.is_ending = False
        self.steps = 0
        """It rises for as long as the work gets on."""

    @property
    def effects(self):
        return Counter(self._reported.decode().split())

    async def run(self, tasks):
        """Return once `is_ending` is set, and all that was begun is done."""
        lanes = [
            (self._talk, "talk", 1),
            *((self._mention, name, 1) for name in ("asks-1", "asks-1", "asks-2")),
            *((self._act, name, 1) for name in ("actions-1", "actions-2")),
            (self._ignore, "ignored", 30),
            *((self._task, "shop", 1) for _ in range(tasks)),
        ]
        subscription = Subscription(self._scene.witness, InMemorySubscriber(self._see, 0))
        services = [asyncio.create_task(job) for job in (subscription.run(), self._decide())]
        pipe = os.open(self._scene.effects, os.O_RDWR)
        loop = asyncio.get_running_loop()
        loop.add_reader(pipe, lambda: self._reported.extend(os.read(pipe, 65536)))
        try:
            await asyncio.gather(*(self._repeat(n, *lane) for n, lane in enumerate(lanes)))
        finally:
            for task in services:
                task.cancel()

    async def _repeat(self, number, step, channel, seconds_apart):
        chance, loop = Random(f"{self._seed} {number}"), asyncio.get_running_loop()
        while not self.is_ending:
            await step(channel, chance)
            due = loop.time() + chance.uniform(0, 2 * seconds_apart)
            await _until(lambda due=due: self.is_ending or loop.time() > due)

    async def _talk(self, channel, chance):
        if post := await self._post(MESSAGE, channel, "Hello NAME"):
            await self._post(MESSAGE, channel, "Hello again NAME", post.message.id)

    async def _mention(self, channel, chance):
        """The runtime answers `say` with its closing text, and `plain` with `buzz`."""
        root = None
        for _ in range(chance.randint(1, 2)):
            text = chance.choice(["say NAME", "plain NAME"])
            if post := await self._ask(MENTION, channel, text, root):
                root = post.message.root
                if any(map(gives_a_reason, self._replies[root])):
                    return  # If it is tried again after all, one answer may serve both.

    async def _act(self, channel, chance):
        sort = chance.choice([ALLOWED, ALLOWED, DENIED])
        await self._ask(sort, channel, self._action(sort))

    async def _ignore(self, channel, chance):
        await self._post(IGNORED, channel, self._action(IGNORED))

    def _action(self, sort):
        return f"named NAME echo NAME >{self._scene.effects} # {sort}"

    async def _decide(self):
        while True:
            for id_, action in await self._scene.client.order("approvals") or ():
                post = self.approvals[id_] = self.posts[name_in(action)]
                if await self._scene.client.order("decide", id_, post.sort == ALLOWED):
                    self.decisions.add(id_)
            await asyncio.sleep(3 * _POLL_SECONDS)

    async def _task(self, channel, chance):
        task, root, turns = f"t{next(self._numbers)}", None, chance.randint(1, 2)
        while turns > 0 or not any(x.startswith(f"{task}-") for x in self.effects):
            script = _CHANGE.format(task=task, effects=self._scene.effects, git=chance.choice(_GIT))
            if post := await self._ask(CHANGE, channel, f"named NAME {script}", root):
                root, turns = post.message.root, turns - 1
        self.landings[task] = None
        with self._doing(f"the landing of {task}"):
            while not (commit := await self._scene.client.order("land", root, f"Land {task}")):
                await asyncio.sleep(5 * _POLL_SECONDS)
        self.landings[task] = commit

    async def _ask(self, sort, channel, text, root=None):
        earlier = len(self._replies[root])
        if post := await self._post(sort, channel, text, root):
            with self._doing(post.name):
                await _until(lambda: self._has_ended(post, earlier))
        return post

    async def _post(self, sort, channel, text, root=None):
        """Return it once the relay has it, unless the client did not acknowledge it."""
        post = Post(f"n{next(self._numbers)}", sort)
        self.posts[post.name] = post
        text = f"@{CHANNELS[channel]} {text}" if CHANNELS[channel] else text
        order = ("post", self._scene.channels[channel], text.replace("NAME", post.name), root)
        with self._doing(post.name):
            post.is_acknowledged = bool(await self._scene.client.order(*order))
            await _until(lambda: post.message or not post.is_acknowledged)
        return post if post.is_acknowledged else await asyncio.sleep(_POLL_SECONDS)

    def _has_ended(self, post, earlier):
        replies = self._replies[post.message.root][earlier:]
        answers = (x for x in replies if not x.is_notice and name_in(x.text) in (post.name, None))
        return any(answers) or any(map(gives_a_reason, replies))

    def _see(self, channel, event):
        message = Message.parse(event)
        if message.author != self._scene.witness.me:
            self._replies[message.root].append(message)
        elif post := self.posts.get(name_in(message.text)):
            post.message = message

    @contextmanager
    def _doing(self, what):
        self.in_flight.add(what)
        yield  # What is cut short stays in the set.
        self.in_flight.remove(what)
        self.steps += 1


async def _until(condition):
    while not condition():
        await asyncio.sleep(_POLL_SECONDS)
