"""Agree through the relay which harness of a key answers, and which stand by.

The newest claim holds the lease. Its holder may act for a part of the timeout after each heartbeat
that the relay acknowledges, and a standby claims it only after a whole timeout of listening in
vain. Each side measures only durations, so their clocks need not agree.
"""

import asyncio
import logging
import math
import secrets
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from msgspec.structs import replace

from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.term import ClockReading, LeaseTerm
from buzz_core.client.transport import failures
from buzz_core.client.transport.connection import Connection
from buzz_core.errors import Banned, Busy, BuzzError, StorageError, TimedOut, UnknownKind
from buzz_core.local.files import home, write_private
from buzz_core.nostr import Event, Template, nip44
from buzz_core.protocol.agents import leases
from buzz_core.protocol.agents.leases import LeaseClaim, LeaseHeartbeat, LeaseState
from buzz_core.text import one_line
from buzz_core.waiting import wait_for_event

log = logging.getLogger(__name__)

_HEARTBEATS_PER_TIMEOUT = 5
_CONFIRMED_PART = 0.7
"""Of the timeout. In the rest, a holder that is cut off ends its turns."""
_FIRST_RETRY_SECONDS = 0.25
_GOODBYE_SECONDS = 1


class Lease:
    def __init__(self, config: HarnessConfig, ledger: Ledger, timeout: float) -> None:
        self._config = config
        self._ledger = ledger
        self._keys = config.identity.keys
        self._timeout = timeout
        self._launch = secrets.token_hex(8)
        self._where = one_line(f"{socket.gethostname()}:{home()}", 200)
        self._last_holder_file = config.state / "last-holder"
        self._connection: Connection | None = None
        self._record: Event | None = None
        self._claim: LeaseClaim | None = None
        """What `_record` says, if it can be read."""
        self._predecessor: str | None = None
        """An ended launch of this folder, whose claim need not be waited for."""
        self._is_first_subscription = True
        self._is_leaving = False
        self._heard_at = 0.0
        """When the holder last showed life, or this began to listen."""
        self._standbys: dict[str, tuple[str, float]] = {}
        self._waited_since: int | None = None
        self._on_standby: Callable[[], None] | None = None
        self._wanted: asyncio.Future[LeaseTerm] | None = None
        self._term: LeaseTerm | None = None
        self._expiry: asyncio.TimerHandle | None = None
        self._changed = asyncio.Event()
        self._failure: BaseException | None = None

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        """It has a socket of its own, so a standby follows no channel and shows no presence."""
        task = asyncio.create_task(self._run())
        task.add_done_callback(self._fail)
        try:
            yield
        finally:
            was_confirmed = self._term is not None and self._term.is_confirmed
            self._wanted = self._term = None
            self._is_leaving = True
            with suppress(BuzzError, TimeoutError):
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    await self._leave(may_release=was_confirmed)
            task.cancel()
            await asyncio.wait([task])

    async def acquire(self, on_standby: Callable[[], None]) -> LeaseTerm:
        """Wait for the lease. `on_standby` is called if another harness has it."""
        if self._failure:
            raise self._failure
        self._wanted = asyncio.get_running_loop().create_future()
        self._on_standby = on_standby
        self._changed.set()
        return await self._wanted

    @property
    def _is_mine(self) -> bool:
        claim = self._claim
        return claim is not None and claim.launch == self._launch and not claim.is_released

    @property
    def _has_started(self) -> bool:
        return self._term is not None or self._waited_since is not None

    @property
    def _is_wanted(self) -> bool:
        return self._wanted is not None and not self._wanted.done()

    @property
    def _holders_timeout(self) -> float:
        return self._claim.timeout if self._claim else self._timeout

    @property
    def _interval(self) -> float:
        return self._holders_timeout / _HEARTBEATS_PER_TIMEOUT

    async def _run(self) -> None:
        delay = _FIRST_RETRY_SECONDS
        last_error = ""
        while True:
            try:
                async with Connection.open(self._config.relay, self._config.identity) as connection:
                    await self._run_connection(connection)
                delay = _FIRST_RETRY_SECONDS
                last_error = ""
            except BuzzError as error:
                if isinstance(error, UnknownKind):
                    log.warning("This relay takes no lease, so run this key only once. %s", error)
                    self._begin_term(math.inf)
                    return
                if isinstance(error, TimedOut):  # On Buzz's relay a lease is a write too.
                    self._wait_out(error)
                is_final = isinstance(error, StorageError | Banned)
                if is_final or not (self._has_started or isinstance(error, Busy)):
                    raise
                if str(error) != last_error:
                    log.info("Could not check its lease: %s", last_error := str(error))
            finally:
                self._connection = None
            await asyncio.sleep(delay)
            delay = min(delay * 2, self._interval)

    async def _run_connection(self, connection: Connection) -> None:
        """Return when the connection or the subscription ends."""
        closed = asyncio.create_task(connection.wait_closed(math.inf))
        closed.add_done_callback(lambda _: self._changed.set())
        try:
            await self._subscribe(connection, closed)
            listened_until = self._heard_at
            while not closed.done():
                self._changed.clear()
                if self._is_wanted and self._is_free(listened_until):
                    await self._take()
                sent = ClockReading.now()
                was_mine = self._is_mine
                # The answer comes after all that the relay had for us, even if we were frozen.
                await self._beat()
                listened_until = sent.monotonic
                if was_mine and self._is_mine:
                    self._confirm(sent)
                elif self._is_wanted and self._is_free(listened_until):
                    continue
                elif self._is_wanted:
                    self._stand_by()
                await wait_for_event(self._changed, self._interval)
        finally:
            closed.cancel()

    async def _subscribe(self, connection: Connection, closed: "asyncio.Task[bool]") -> None:
        def ended() -> None:
            closed.cancel()

        me = self._keys.public
        self._record = self._claim = None  # The relay may have been restored from a backup.
        await connection.subscribe(
            [leases.claim_of(me), leases.heartbeats_of(me)], self._on_event, ended
        )
        self._connection = connection
        self._heard_at = time.monotonic()
        self._standbys = {x: (where, self._heard_at) for x, (where, _) in self._standbys.items()}
        if self._is_first_subscription and self._claim and self._was_made_here(self._claim):
            self._predecessor = self._claim.launch
        self._is_first_subscription = False
        if not self._is_mine:
            self._end_term("The relay no longer has its lease")

    def _was_made_here(self, claim: LeaseClaim) -> bool:
        """This process has the folder's lock, so that launch has ended."""
        with suppress(OSError):  # A folder that was moved after a clean exit has a new inode.
            if self._last_holder_file.read_bytes() == claim.launch.encode():
                return True
        return claim.folder == self._ledger.file_id

    def _on_event(self, event: Event) -> None:
        if event.pubkey != self._keys.public:
            return
        if event.kind == leases.HEARTBEAT_KIND:
            self._on_heartbeat(nip44.decrypt_json(event, self._keys, LeaseHeartbeat))
        elif leases.claim_of(event.pubkey).matches(event) and event.supersedes(self._record):
            self._record = event
            self._claim = nip44.decrypt_json(event, self._keys, LeaseClaim)
            self._heard_at = time.monotonic()
            if not self._is_mine:
                self._end_term("Another harness has taken over")
                self._changed.set()

    def _on_heartbeat(self, beat: LeaseHeartbeat | None) -> None:
        if beat and beat.launch == self._launch:
            return
        # One of a newer version may be unreadable.
        if beat is None or beat.state is LeaseState.ACTIVE:
            self._heard_at = time.monotonic()
        if beat and beat.state is LeaseState.STANDBY:
            self._standbys[beat.launch] = (one_line(beat.where, 200), time.monotonic())
        elif beat:
            self._standbys.pop(beat.launch, None)
        self._update_standbys()

    def _is_free(self, listened_until: float) -> bool:
        if self._is_mine:
            return False
        claim = self._claim
        if self._record is None or (claim and claim.is_released) or self._is_predecessors:
            return True
        return listened_until - self._heard_at >= self._holders_timeout

    @property
    def _is_predecessors(self) -> bool:
        return self._claim is not None and self._claim.launch == self._predecessor

    async def _take(self) -> None:
        if self._record and not self._is_predecessors:
            self._ledger.mark_outdated()  # First, so that a crash after the claim cannot hide it.
        await self._write(
            LeaseClaim(
                launch=self._launch,
                folder=self._ledger.file_id,
                where=self._where,
                timeout=self._timeout,
            )
        )

    async def _write(self, claim: LeaseClaim) -> None:
        """Of claims made at once, the one that the relay keeps wins here too."""
        previous = self._record.created_at if self._record else None
        self._on_event(await self._send(claim.encrypt(self._keys).replacing(previous)))

    async def _beat(self) -> None:
        state = LeaseState.LEAVING if self._is_leaving else LeaseState.STANDBY
        if self._is_mine:
            state = LeaseState.ACTIVE
        await self._send(LeaseHeartbeat(self._launch, self._where, state).encrypt(self._keys))

    async def _send(self, template: Template) -> Event:
        assert self._connection, "only called while connected"
        event = self._config.identity.sign(template)
        await failures.retry_while_busy(partial(self._connection.publish, event))
        return event

    def _wait_out(self, refusal: TimedOut) -> None:
        """It counts as started, since a supervisor soon gives up on one that exits."""
        if self._on_standby:
            self._on_standby()
            self._on_standby = None
            self._waited_since = int(time.time())
            log.warning("Waiting for the end of a timeout. The relay says: “%s”", refusal)

    def _stand_by(self) -> None:
        if self._on_standby:
            self._on_standby()
            self._on_standby = None
            self._waited_since = int(time.time())
            log.info(
                "Standing by: another harness runs this agent, at %s. This one takes over when "
                "that one stops, or is silent for %g seconds.",
                one_line(self._claim.where, 200) if self._claim else "an unknown place",
                self._holders_timeout,
            )

    def _begin_term(self, seconds: float) -> None:
        if self._wanted and not self._wanted.done():
            is_at_launch = not self._has_started
            self._term = LeaseTerm(
                seconds, self._where, self._waited_since, is_at_launch=is_at_launch
            )
            self._wanted.set_result(self._term)

    def _confirm(self, sent: ClockReading) -> None:
        self._begin_term(self._timeout * _CONFIRMED_PART)
        earliest = sent.monotonic - self._timeout
        self._standbys = {x: each for x, each in self._standbys.items() if each[1] > earliest}
        self._update_standbys()
        if self._expiry:
            self._expiry.cancel()
        if self._term:
            self._term.confirm(sent)
            seconds = self._term.seconds_left
            self._expiry = asyncio.get_running_loop().call_later(seconds, self._expire)

    def _expire(self) -> None:
        """With no standby its turns go on, and what they say or ask waits for the relay."""
        if self._standbys:
            self._end_term("It cannot renew its lease, and a standby may take over")

    def _update_standbys(self) -> None:
        if self._term:
            self._term.set_standbys(sorted({where for where, _ in self._standbys.values()}))

    def _end_term(self, why: str) -> None:
        if self._term and not self._term.lost.is_set():
            log.warning("%s, so it ends its turns.", why)
            self._term.lost.set()

    def _fail(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (failure := task.exception()):
            self._failure = failure
            if self._term:
                self._term.lost.set()
            if self._wanted and not self._wanted.done():
                self._wanted.set_exception(failure)

    async def _leave(self, *, may_release: bool) -> None:
        if self._is_mine:
            with suppress(StorageError):
                write_private(self._last_holder_file, self._launch.encode())
        if self._connection is None:
            return
        # A release that is not confirmed could overwrite a standby's claim.
        if self._claim and self._is_mine and may_release:
            await self._write(replace(self._claim, is_released=True))
        if self._connection:
            await self._beat()
