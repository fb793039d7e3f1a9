"""One question to a model, with no tools. A process of the built-in runtime asks it."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from buzz_agents import shims
from buzz_core.errors import BuzzError
from buzz_core.text import one_line

_MODULE = "buzz_agents.runtime.one_answer"
_SECONDS = 120


class ModelQuestion(msgspec.Struct, frozen=True):
    system: str
    text: str


class ModelAnswer(msgspec.Struct, frozen=True, kw_only=True):
    text: str = ""
    model: str = ""
    input_tokens: int = 0
    """With those that were read from the cache, or written to it."""
    output_tokens: int = 0
    cost: float | None = None
    problem: str = ""


async def ask(question: ModelQuestion, variables: Mapping[str, str]) -> ModelAnswer:
    """`variables` are the whole environment of the process, and choose its provider."""
    try:
        process = await asyncio.create_subprocess_exec(
            *shims.command_of(_MODULE),
            env=variables,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
        )
    except OSError as error:
        raise BuzzError(f"The built-in runtime did not start: {error.strerror}.") from None
    try:
        async with asyncio.timeout(_SECONDS):
            printed, _ = await process.communicate(msgspec.json.encode(question))
        answer = msgspec.json.decode(printed, type=ModelAnswer)
    except TimeoutError:
        raise BuzzError(f"There was no answer in {_SECONDS} seconds. Check the address.") from None
    except msgspec.DecodeError:
        raise BuzzError("The built-in runtime failed. Try `buzz-agent --check`.") from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if answer.problem:
        raise BuzzError(one_line(answer.problem, 400))
    return answer
