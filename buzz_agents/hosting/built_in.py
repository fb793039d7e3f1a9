"""Setting up the built-in runtime: its provider, its key, and a test of both."""

import os
from dataclasses import dataclass, field

from buzz_agents import shims
from buzz_agents.config import providers
from buzz_agents.config.providers import ModelProvider
from buzz_agents.config.runtimes import BUILT_IN
from buzz_agents.hosting import process
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.text import one_line

_NO_KEY = "none"
"""`buzz-agent` insists on a key, and a local server takes any."""
_TEST_SECONDS = 60
_ANTHROPIC_HEADERS = "ANTHROPIC_CUSTOM_HEADERS"


@dataclass(frozen=True)
class ProviderAccess:
    provider: ModelProvider
    address: str
    key: str = field(repr=False)


def usual_address(provider: ModelProvider) -> str:
    return os.environ.get(provider.address_variable, "").strip().rstrip("/") or provider.address


def usual_model(provider: ModelProvider) -> str:
    """The one that `buzz-agent` would take from this shell, if any."""
    named = (os.environ.get(x, "") for x in (BUILT_IN.model_variable, provider.model_variable))
    return next(filter(None, map(str.strip, named)), "")


def checked_address(provider: ModelProvider, typed: str) -> str:
    return providers.checked_address(typed.strip() or usual_address(provider), "The address")


def access_to(
    provider: ModelProvider, address: str, typed_key: str, stored: ProviderAccess | None = None
) -> ProviderAccess:
    """With no key typed, use a known one, but never at another address than it was given for."""
    address = checked_address(provider, address)
    is_usual = address == usual_address(provider)
    if typed_key.strip():
        return ProviderAccess(provider, address, providers.checked_key(typed_key, "The key"))
    if stored and (stored.provider, stored.address) == (provider, address):
        return stored
    if is_usual and (key := os.environ.get(provider.key_variable, "").strip()):
        return ProviderAccess(provider, address, providers.checked_key(key, provider.key_variable))
    if provider is providers.OPENAI and address != provider.address:
        return ProviderAccess(provider, address, _NO_KEY)
    raise InvalidInput(f"Give the key for {address}.")


def check_model(model: str) -> str:
    if not model.strip() or not model.isprintable():
        raise InvalidInput("Name a model. With none named, Test lists the provider's.")
    return model.strip()


def variables(provider: ModelProvider, address: str, model: str) -> dict[str, str]:
    result = {
        "BUZZ_AGENT_PROVIDER": provider.id,
        BUILT_IN.model_variable: model,
        provider.address_variable: address,
        "MCP_HOOK_SERVERS": BUILT_IN.mcp_command,
    }
    # The shell's headers are for the shell's address, which this replaces.
    is_elsewhere = provider is providers.ANTHROPIC and address != usual_address(provider)
    if is_elsewhere and _ANTHROPIC_HEADERS in os.environ:
        result[_ANTHROPIC_HEADERS] = ""
    return result


async def try_model(access: ProviderAccess, model: str) -> str:
    """Report on one small request. With no model, raise an error that lists the provider's."""
    if model:
        return await _run(access, check_model(model), "--check")
    names = ", ".join((await _run(access, "", "--models")).splitlines())
    raise InvalidInput(f"Name a model. It has: {one_line(names, 300) or 'none'}")


async def _run(access: ProviderAccess, model: str, flag: str) -> str:
    """Run `buzz-agent` as a process, since the providers' SDKs are too heavy for the client."""
    settings = variables(access.provider, access.address, model)
    settings |= {access.provider.key_variable: access.key, providers.KEY_FILE_VARIABLE: ""}
    command = [*shims.command_of(shims.PROGRAMS[BUILT_IN.command[0]]), flag]
    result = await process.run(command, _TEST_SECONDS, variables=settings)
    if result.code is None:
        raise BuzzError(f"There was no answer in {_TEST_SECONDS} seconds. Check the address.")
    if result.code:
        raise BuzzError(one_line(result.stderr.rpartition("buzz-agent: ")[2], 400))
    return result.stdout.decode(errors="replace").strip()
