"""Estimate a turn's cost from a model's list prices, where its runtime reports none.

The prices take 30 MB to load, so a process of its own looks them up: this module, run as a program.
"""

import asyncio
import json
import logging
import sys
from contextlib import suppress
from typing import NamedTuple

from buzz_agents import shims

log = logging.getLogger(__name__)

_SECONDS = 20
_SAMPLE = 1000
"""Tokens to price. Few, since a turn's sum would pass for one request that costs more a token."""


class Prices(NamedTuple):
    """Dollars for one token."""

    read: float
    written: float
    cache_read: float
    cache_written: float


_known: dict[str, Prices | None] = {}


async def of_model(model: str) -> Prices | None:
    if model not in _known:
        pipe = asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                *shims.command_of(__name__), stdin=pipe, stdout=pipe
            )
            try:
                async with asyncio.timeout(_SECONDS):
                    output, _ = await process.communicate(json.dumps(model).encode())
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
            found = json.loads(output)
        except (OSError, ValueError) as error:
            log.warning("Could not look up a model's prices: %r", error)
            return None
        _known[model] = Prices(*found) if found else None
    return _known[model]


def _look_up(model: str) -> Prices | None:
    from genai_prices import Usage, calc_price

    n = _SAMPLE
    samples = (
        Usage(input_tokens=n),
        Usage(output_tokens=n),
        Usage(input_tokens=n, cache_read_tokens=n),
        Usage(input_tokens=n, cache_write_tokens=n),
    )
    # Runtimes add a provider, as in openai/gpt-5, or an effort, as in gpt-5[high].
    name = model.partition("[")[0].rpartition("/")[2].removeprefix("databricks-")
    try:
        return Prices(*(float(calc_price(each, name).total_price) / n for each in samples))
    except (LookupError, ValueError):
        return None


if __name__ == "__main__":
    print(json.dumps(_look_up(json.load(sys.stdin))))
