"""A persona's scripts, which run at its start, at its end, and before each message."""

import asyncio
import os
import signal
import sys
from contextlib import suppress

from buzz_agents.config import providers
from buzz_agents.harness.acp.failures import RuntimeFailure
from buzz_agents.harness.config import environment
from buzz_agents.harness.config.harness_config import HarnessConfig

_SECONDS = {"on_start": 45, "on_stop": 5, "on_message": 5}
"""Whoever launches an agent waits a minute for it."""


async def run(config: HarnessConfig, hook: str, text: str = "") -> None:
    """Raise if it fails. What it prints goes to the log, and never to the model."""
    if (script := config.hooks.get(hook)) is None:
        return
    variables = environment.for_runtime(config) | {"AGENT_CWD": str(config.workdir)}
    for name in providers.SECRET_VARIABLES:
        variables.pop(name, None)
    command = [str(script)] if os.access(script, os.X_OK) else ["sh", str(script)]
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            cwd=config.workdir,
            env=variables,
            stdin=asyncio.subprocess.PIPE,
            stdout=sys.stderr,
            start_new_session=True,
        )
    except OSError as error:
        raise RuntimeFailure(f"my {hook} hook cannot be run: {error.strerror}.") from None
    try:
        async with asyncio.timeout(_SECONDS[hook]):
            await process.communicate(text.encode(errors="replace"))
    except TimeoutError:
        raise RuntimeFailure(f"my {hook} hook took over {_SECONDS[hook]} seconds.") from None
    finally:
        if process.returncode is None:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
    if process.returncode:
        raise RuntimeFailure(
            f"my {hook} hook said no, with exit code {process.returncode}. See my log."
        )
