"""Leave when there is nothing to do: what keeps the agent, and what it says as it goes."""

import asyncio
import logging
import time
from dataclasses import replace

from buzz_core.client.live_client import LiveClient
from buzz_core.client.state.progress import CATCH_UP_SECONDS
from buzz_core.errors import BuzzError
from buzz_core.protocol import jobs, messages
from buzz_core.protocol.messages import Message
from buzz_core.text import counted

log = logging.getLogger(__name__)

_GOODBYE = "I have stopped, after"
_GOODBYE_SECONDS = 8
_IDS_PER_QUERY = 100


async def awaits_jobs(member: LiveClient) -> bool:
    """Whether a job that it gave out is open. One that a person forgets holds it for a day."""
    query, since = member.http.query_all, int(time.time()) - CATCH_UP_SECONDS
    try:
        for channel in [each.id for each in member.state.joined()]:
            given = await query(replace(jobs.requests(channel), authors=[member.me], since=since))
            for start in range(0, len(given), _IDS_PER_QUERY):
                ids = [each.id for each in given[start : start + _IDS_PER_QUERY]]
                found = jobs.linked([*given, *await query(jobs.naming(channel, ids))])
                if any(not found[id_].ending for id_ in ids):
                    return True
    except BuzzError as error:  # A relay that has gone for good must not keep it running.
        log.warning("Could not look for its open jobs: %s", error)
    return False


async def say_goodbye(member: LiveClient, owner: str, idle_seconds: float) -> None:
    """In a direct message, which the owner sees as unread and nobody else sees at all."""
    text = (
        f"{_GOODBYE} {_in_words(idle_seconds)} with nothing to do. Start or deploy me again, and "
        "I will answer what I was asked meanwhile, up to a day back."
    )
    try:
        async with asyncio.timeout(_GOODBYE_SECONDS):
            place = member.state.dm_with({member.me, owner}) or await member.open_dm([owner])
            await member.publish(messages.as_notice(messages.post(place.id, text)))
    except (BuzzError, TimeoutError) as error:
        log.warning("Could not say goodbye: %s", str(error) or "no answer in time.")


def is_goodbye(message: Message) -> bool:
    return message.is_notice and message.text.startswith(_GOODBYE)


def _in_words(seconds: float) -> str:
    for size, unit in ((3600, "hour"), (60, "minute")):
        if seconds % size == 0:
            return counted(int(seconds // size), unit)
    return counted(max(round(seconds), 1), "second")
