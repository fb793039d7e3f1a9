"""The context sizes of OpenAI's models, which its API does not give.

Their table takes 30 MB, so a process of its own reads it: this module, run as a program.
"""

import asyncio
import sys
from contextlib import suppress

from buzz_agents import shims

_SECONDS = 20


async def context_tokens(model: str) -> int | None:
    pipe = asyncio.subprocess.PIPE
    with suppress(OSError, ValueError):
        command = shims.command_of(__name__)
        process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
        try:
            async with asyncio.timeout(_SECONDS):
                return int((await process.communicate(model.encode()))[0])
        finally:
            with suppress(ProcessLookupError):
                process.kill()
    return None


if __name__ == "__main__":
    from genai_prices import Usage, calc_price

    with suppress(LookupError):
        print(calc_price(Usage(), sys.stdin.read(), provider_id="openai").model.context_window)
