"""Keep a screen in step with what only the relay knows."""

from collections.abc import Awaitable, Callable
from typing import Any

from textual.screen import Screen

from buzz_core.client.state import notifications
from buzz_core.client.state.relay_state import RelayState
from buzz_core.errors import BuzzError
from buzz_tui.updates import ThrottledCall, listen

_PAUSE_SECONDS = 0.5
_POLL_SECONDS = 10  # A repository with no channel makes no notice.


class Reloader:
    """Runs one load at a time, while its screen is in front."""

    def __init__(
        self,
        screen: Screen[Any],
        load: Callable[[], Awaitable[None]],
        complain: Callable[[str], None],
    ) -> None:
        self._screen, self._load, self._complain = screen, load, complain
        self._starts = ThrottledCall(screen, self._start, _PAUSE_SECONDS)
        self._is_loading = self._is_stale = False

    def watch(self, model: RelayState, concerns: Callable[[str], bool]) -> None:
        """`concerns` says whether news in a channel may change the screen."""

        def hear(notice: notifications.Notification) -> None:
            is_news = isinstance(notice, notifications.MessageArrived) and concerns(
                notice.message.channel
            )
            if is_news or isinstance(notice, notifications.ConnectionChanged):
                self.request()

        self.stop = listen(model, hear)
        self._screen.set_interval(_POLL_SECONDS, self.request)

    def request(self) -> None:
        self._starts.request()

    def _start(self) -> None:
        self._is_stale = True
        if self._screen.is_active and not self._is_loading:
            self._is_loading, self._is_stale = True, False
            self._screen.run_worker(self._run())

    async def _run(self) -> None:
        try:
            await self._load()
        except BuzzError as error:
            self._complain(str(error))
        self._is_loading = False
        if self._is_stale:
            self.request()
