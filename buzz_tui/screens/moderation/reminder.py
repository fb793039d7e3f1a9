"""Tell an admin of open reports, since a relay sends no event for one."""

import asyncio
from collections.abc import Callable

from buzz_core.client.api.moderation import ModerationApi, NotAModerator
from buzz_core.client.workspace import Workspace
from buzz_core.errors import BuzzError, Unsupported
from buzz_core.protocol.people import moderation
from buzz_core.text import counted

_POLL_SECONDS = 120


async def watch_reports(workspace: Workspace, tell: Callable[[str], object]) -> None:
    """Tell of those that are open now, and again when there is a new one. A member asks once."""
    api, told = ModerationApi(workspace.client.http), set[str]()
    await workspace.wait_for_first_sync()
    while True:
        await workspace.state.online()
        try:
            ids = {each.id for each in await api.reports("open", moderation.MAX_ROWS)}
        except (NotAModerator, Unsupported):
            return
        except BuzzError:
            ids = told
        if ids - told:
            tell(f"{counted(len(ids), 'open report')}. See /moderation.")
        told = ids
        await asyncio.sleep(_POLL_SECONDS)
