"""Reload a screen whose data is not cached: after relevant messages, and on a timer."""

from collections.abc import Awaitable, Callable

from buzz_core.client.state import notifications
from buzz_core.client.state.relay_state import RelayState
from buzz_core.errors import BuzzError
from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.updates import ThrottledCall

_PAUSE_SECONDS = 0.5
_POLL_SECONDS = 10  # A repository with no channel posts no message about its changes.


class Reloader:
    """Runs one load at a time, while its screen is in front."""

    def __init__(
        self,
        screen: Overlay[None],
        state: RelayState,
        load: Callable[[], Awaitable[None]],
        on_error: Callable[[str], None],
    ) -> None:
        self._screen, self._state, self._load, self._on_error = screen, state, load, on_error
        self._starts = ThrottledCall(screen, self._start, _PAUSE_SECONDS)
        self._is_loading = self._is_stale = False

    def watch(self, is_relevant: Callable[[str], bool]) -> None:
        """`is_relevant` says whether a message in a channel may change the screen."""

        def on_notification(notification: notifications.Notification) -> None:
            if isinstance(notification, notifications.MessageArrived):
                if is_relevant(notification.message.channel):
                    self.request()
            elif isinstance(notification, notifications.ConnectionChanged):
                self.request()

        self._screen.listen_to(self._state, on_notification)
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
            self._on_error(str(error))
        self._is_loading = False
        if self._is_stale:
            self.request()
