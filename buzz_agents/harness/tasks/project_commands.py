"""Run a project's set-up command or one of its checks, in a sandbox like its runtime's."""

import asyncio
from collections.abc import Callable

from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.harness.guests import Guests
from buzz_agents.harness.sandboxing.plan import SandboxPurpose, fixed_at_start
from buzz_agents.harness.sandboxing.sandbox import Sandbox, SandboxContext
from buzz_agents.harness.scheduling.request import AgentRequest, ConversationKey
from buzz_core.local.git import tail_of

_SECONDS, _POLL_SECONDS = 1800, 0.2
_KEPT_CHARACTERS = 4000


async def set_up(
    sandbox_context: SandboxContext,
    checkout: Checkout,
    key: ConversationKey,
    asker: Callable[[], AgentRequest | None],
) -> tuple[bool, str]:
    """Return whether it succeeded, and the end of what it printed."""
    command = _in_a_shell(checkout.info.setup_command)
    permits = fixed_at_start(sandbox_context.approvals.granted(asker()))
    sandbox = Sandbox(sandbox_context, SandboxPurpose(command, None, key.guests, permits, checkout))
    sandbox.access.asker = asker
    is_done, output = await _run(sandbox, key)
    return is_done, output[-_KEPT_CHARACTERS:]


async def run_check(
    sandbox_context: SandboxContext, checkout: Checkout, command: str, key: ConversationKey
) -> tuple[bool, str]:
    """It has what the rules always allow the agent, and cannot ask for more."""
    permits = fixed_at_start(sandbox_context.approvals.granted(None))
    purpose = SandboxPurpose(_in_a_shell(command), None, Guests(), permits, checkout, is_check=True)
    return await _run(Sandbox(sandbox_context, purpose), key)


def _in_a_shell(command: str) -> tuple[str, ...]:
    return ("/bin/sh", "-c", f"exec 2>&1\n{command}")


async def _run(sandbox: Sandbox, key: ConversationKey) -> tuple[bool, str]:
    try:
        await sandbox.start(asyncio.subprocess.PIPE)
        process = sandbox.process
        assert process.stdin and process.stdout, "both are pipes"
        process.stdin.close()
        async with sandbox.turn(key), asyncio.timeout(_SECONDS):
            output = asyncio.create_task(tail_of(process.stdout))
            try:
                while process.returncode is None and not output.done():
                    await asyncio.wait([output], timeout=_POLL_SECONDS)
                if not output.done():  # What it has left in the background holds the pipe.
                    sandbox.tree.end()
                return await process.wait() == 0, await output
            finally:
                output.cancel()
    except TimeoutError:
        return False, f"It took over {_SECONDS // 60} minutes."
    except OSError as error:
        return False, f"It cannot be run: {error.strerror}."
    finally:
        await sandbox.close()
