"""The ACP side. A session holds nothing, since each script goes by the files that it finds."""

import asyncio
import re
import uuid
from pathlib import Path
from typing import Any

import acp
from acp import schema

from buzz_agents.config.runtimes import DEMO
from buzz_agents.runtime.scripted import scripts
from buzz_agents.runtime.scripted.steps import ScriptActions, ScriptStopped
from buzz_core import __version__

# The harness indents a request's further lines.
_REQUEST = re.compile(r"^Content: (.*(?:\n    .*)*)", re.MULTILINE)
_MENTION = re.compile(r"(?<!\S)@\S+")


class ScriptedAgent:
    def __init__(self, *, has_pauses: bool) -> None:
        self._has_pauses = has_pauses
        self._turns: dict[str, asyncio.Task[None]] = {}

    def on_connect(self, client: acp.Client) -> None:
        self._client = client

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=1,
            agent_info=schema.Implementation(name=DEMO.agent_name, version=__version__),
            agent_capabilities=schema.AgentCapabilities(load_session=True),
        )

    async def new_session(self, **_: Any) -> schema.NewSessionResponse:
        return schema.NewSessionResponse(session_id=str(uuid.uuid4()))

    async def load_session(self, **_: Any) -> schema.LoadSessionResponse:
        return schema.LoadSessionResponse()

    async def cancel(self, session_id: str, **_: Any) -> None:
        if turn := self._turns.get(session_id):
            turn.cancel()

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        text = "\n".join(x.text for x in prompt if isinstance(x, schema.TextContentBlock))
        requests = [" ".join(_MENTION.sub("", each).split()) for each in _REQUEST.findall(text)]
        steps = ScriptActions(self._client, session_id, Path.cwd(), has_pauses=self._has_pauses)
        turn = self._turns[session_id] = asyncio.create_task(_answer(steps, requests))
        await asyncio.wait([turn])
        del self._turns[session_id]
        if turn.cancelled():
            return schema.PromptResponse(stop_reason="cancelled")
        turn.result()
        return schema.PromptResponse(stop_reason="end_turn")


async def _answer(steps: ScriptActions, requests: list[str]) -> None:
    try:
        answers = [await scripts.follow(steps, request) for request in requests]
    except ScriptStopped as stopped:
        answers = [str(stopped)]
    await steps.say("\n\n".join(dict.fromkeys(answers)))
