"""The one lock under which writers take turns."""

import logging

import psycopg

from relay import limits
from relay.store.postgres.schema import WRITER_LOCK
from relay.store.postgres.timeouts import TimedConnection

log = logging.getLogger(__name__)

# None of the server's own timeouts ends a client that hangs in the middle of a COPY.
_CUT_OFF = f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND datname = current_database()
        AND (classid, objid) = {divmod(WRITER_LOCK, 2**32)}
        AND wait_event_type = 'Client' AND state_change < now() - %s * interval '1s'
"""


def begin_writing(database: TimedConnection) -> None:
    # Each statement after the lock must see what its last holder committed.
    begin = f"""
        BEGIN ISOLATION LEVEL READ COMMITTED;
        SET LOCAL lock_timeout = {limits.HUNG_SECONDS * 1000};
        SELECT pg_advisory_xact_lock({WRITER_LOCK})
    """
    for _ in range(2):
        try:
            database.execute(begin, prepare=False)
            return
        except psycopg.errors.LockNotAvailable:
            database.rollback()
            if database.execute(_CUT_OFF, [limits.HUNG_SECONDS / 2]).rowcount:
                log.warning("Cut off a process that hung while it held the writers' lock")
    raise psycopg.OperationalError("another process, such as an import, keeps the writers' lock")
