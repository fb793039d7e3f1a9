"""The `buzz-agent` command."""

import asyncio
import logging
import os
import signal
import sys
import time

import click

from buzz_agents.runtime.config import BuzzAgentConfig
from buzz_agents.runtime.history import UserMessage
from buzz_agents.runtime.llm.api import LlmRequest, ToolDefinition
from buzz_agents.runtime.llm.client import LlmClient
from buzz_core import __version__
from buzz_core.errors import BuzzError
from buzz_core.text import one_line

_CHECK_TOKENS = 1024
_LEAST_CONTEXT_TOKENS = 8000
_PING = ToolDefinition("ping", "Checks that tools work.", {"type": "object", "properties": {}})


@click.command(
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="""\b
BUZZ_AGENT_PROVIDER  Then set
anthropic            ANTHROPIC_API_KEY, ANTHROPIC_MODEL
openai               OPENAI_COMPAT_API_KEY, _MODEL and, if local, _BASE_URL
openrouter           OPENROUTER_API_KEY, OPENROUTER_MODEL
databricks           DATABRICKS_TOKEN, DATABRICKS_MODEL, DATABRICKS_HOST""",
)
@click.option("--check", is_flag=True, help="Send one small request, and say how it went.")
@click.option("--models", is_flag=True, help="List the provider's models.")
@click.version_option(__version__, prog_name="buzz-agent")
def main(check: bool, models: bool) -> None:
    """An ACP runtime on stdin and stdout: a model, and the MCP tools that the client names."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    try:
        config = BuzzAgentConfig.read(os.environ, needs_model=not models)
        if models:
            asyncio.run(_list_models(config))
        else:
            asyncio.run(_check(config) if check else _serve(config))
    except BuzzError as error:
        sys.exit(f"buzz-agent: {error}")
    except asyncio.CancelledError:
        sys.exit(128 + signal.SIGTERM)


async def _serve(config: BuzzAgentConfig) -> None:
    # Late: a missing key is reported at once, and `--check` needs neither ACP nor MCP.
    from acp import stdio_streams

    from buzz_agents.runtime.acp_server import AcpServer
    from buzz_agents.runtime.session import delete_stale_sessions

    if config.state:
        delete_stale_sessions(config.state)
    try:
        reader, writer = await stdio_streams()
    except ValueError:
        raise BuzzError("It speaks ACP over pipes. Run it from buzz-acp, or try --check.") from None
    serving = asyncio.create_task(AcpServer(config, writer, reader).serve())
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, serving.cancel)
    await serving


async def _check(config: BuzzAgentConfig) -> None:
    llm = LlmClient(config)
    started = time.monotonic()
    history = [UserMessage("Call the ping tool.")]
    request = LlmRequest(config.model, "This is a test.", history, [_PING], _CHECK_TOKENS)
    response = await llm.ask(request, attempts=1)
    took = f"{one_line(config.model, 60)} answered in {time.monotonic() - started:.1f} s"
    if response.reply.calls:
        verdict = f"{took} and called a tool."
    else:
        verdict = f"{took}, but called no tool, so it may only chat."
    facts = await llm.catalog.look_up(config.model)
    if size := facts.context_tokens:
        verdict += f" Its context is {size:,} tokens."
        if size < _LEAST_CONTEXT_TOKENS:
            verdict += f" That is too few for most work. {facts.remedy}"
    click.echo(verdict)


async def _list_models(config: BuzzAgentConfig) -> None:
    for name in await LlmClient(config).list_models():
        click.echo(one_line(name))
