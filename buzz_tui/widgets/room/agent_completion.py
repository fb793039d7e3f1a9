"""Complete what only my agent knows: its runtime's commands, and the paths in its folder."""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from textual.widget import Widget

from buzz_core.client.sync.agent_sessions import AgentSessions, SessionKey
from buzz_core.errors import BuzzError
from buzz_core.protocol.agents.directory import after_mentions
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import one_line
from buzz_tui import actions
from buzz_tui.widgets.room.completion import Suggestion

_DEBOUNCE_SECONDS = 0.15
_COMMAND = re.compile(r"/[\w:.$-]*")
_WORD = re.compile(r"(?<![^\s(`\"'])[\w.][^\s()`\"':]{0,200}\Z")


class AgentCompleter:
    """It answers at once with what it has, and calls `changed` when the agent has said more."""

    def __init__(self, sessions: AgentSessions, owner: Widget, changed: Callable[[], None]) -> None:
        self._sessions, self._owner, self._changed = sessions, owner, changed
        self._starting: set[SessionKey] = set()
        self._started_for: SessionKey | None = None
        self._asked: tuple[SessionKey, str] | None = None
        """With the word that is being completed."""
        self._paths: Sequence[str] = ()
        self._is_answered = False
        self._problem = ""

    def suggest(
        self,
        agent: Profile,
        channel: str,
        text: str,
        is_asked: bool,
        thread_root: str | None = None,
    ) -> list[Suggestion]:
        """`text` ends at the cursor. With `is_asked`, any word may be the start of a path."""
        typed, where = after_mentions(text, [agent]), (agent.key, channel, thread_root)
        if _COMMAND.fullmatch(typed) and text.endswith(typed):
            return self._commands(agent, where, typed, is_bare=typed == text)
        self._started_for = None
        word = _WORD.search(text[-300:])
        if word and typed and (is_asked or "/" in word[0]):
            return self._matching_paths(agent, where, word[0], is_asked)
        self._asked = None
        return []

    def _commands(
        self, agent: Profile, where: SessionKey, typed: str, *, is_bare: bool
    ) -> list[Suggestion]:
        start = typed[1:].casefold()
        ours = actions.BY_NAME if is_bare else {}
        if state := self._sessions.known(*where):
            found = [x for x in state.commands if x.name.casefold().startswith(start)]
            whose = f"{agent.name}: " if is_bare else ""
            return [
                Suggestion(typed, f"/{one_line(x.name)}", whose + one_line(x.description))
                for x in sorted(found, key=lambda x: x.name != start)
                if x.name not in ours
            ]
        if any(name.startswith(start) for name in ours):  # Ours are no reason to start a runtime.
            self._started_for = None
            return []
        if self._started_for != where:
            self._started_for = where
            self._starting.add(where)
            self._owner.run_worker(self._start(where))
        waiting = Suggestion(typed, "", f"Waiting for {agent.name}'s commands…")
        return [waiting] if where in self._starting else []

    async def _start(self, where: SessionKey) -> None:
        with suppress(BuzzError):  # Sending the command shows the cause.
            await self._sessions.state(*where, may_start=True)
        self._starting.discard(where)
        self._changed()

    def _matching_paths(
        self, agent: Profile, where: SessionKey, word: str, is_asked: bool
    ) -> list[Suggestion]:
        if (asked := (where, word)) != self._asked:
            self._paths = self._paths if self._asked and self._asked[0] == where else ()
            self._asked, self._is_answered = asked, False
            self._owner.run_worker(self._fetch(*asked), group="paths", exclusive=True)
        wanted = word.removeprefix("./").casefold()
        # Until the answer comes, the last one is narrowed, so that the list does not flicker.
        found = [
            Suggestion(word, f"`{path}`" if " " in path else path, "", is_path=True)
            for path in self._paths
            if wanted in path.casefold() and path.isprintable() and path != word
        ]
        if found or not is_asked or word in self._paths:
            return found
        none = self._problem or f"No path in {agent.name}'s folder has that."
        return [Suggestion(word, "", none if self._is_answered else "Looking for paths…")]

    async def _fetch(self, where: SessionKey, word: str) -> None:
        agent, channel, thread_root = where
        await asyncio.sleep(_DEBOUNCE_SECONDS)
        try:
            self._paths = await self._sessions.paths(agent, channel, word, thread_root)
            self._problem = ""
        except BuzzError as error:
            self._paths, self._problem = (), str(error)
        self._is_answered = True
        self._changed()
