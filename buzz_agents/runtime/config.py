"""What `buzz-agent` reads from its environment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

import msgspec

from buzz_agents.config import providers
from buzz_agents.config.providers import KEY_FILE_VARIABLE, STATE_VARIABLE, ModelProvider
from buzz_agents.small_files import text_of
from buzz_core.errors import InvalidInput
from buzz_core.text import one_line

_PREFIX = "BUZZ_AGENT_"
_DEFAULT_PROMPT = (
    "You are a careful assistant in a developer's terminal. Use your tools to do the work."
)

Count = Annotated[int, msgspec.Meta(ge=0, le=10**10)]
Size = Annotated[int, msgspec.Meta(ge=1, le=10**10)]


class BuzzAgentLimits(msgspec.Struct, frozen=True):
    """Each field is set by a variable: BUZZ_AGENT_ and the field's name in capitals."""

    max_rounds: Count = 0
    max_output_tokens: Size = 32_768
    max_context_tokens: Size = 200_000
    max_handoffs: Count = 10
    llm_timeout_secs: Size = 240
    tool_timeout_secs: Size = 660
    max_parallel_tools: Size = 8
    max_history_bytes: Size = 16 * 2**20
    max_tool_result_text_bytes: Size = 51_200
    hook_timeout_ms: Size = 2500
    stop_max_rejections: Count = 3
    no_hints: bool = False
    require_reply: bool = False


@dataclass(frozen=True, kw_only=True)
class BuzzAgentConfig:
    provider: ModelProvider
    key: str = field(repr=False)
    model: str
    address: str
    anthropic_version: str
    openai_api: str
    system_prompt: str
    """Used when the client sends none."""
    hook_servers: frozenset[str]
    state: Path | None
    limits: BuzzAgentLimits
    chosen_limits: frozenset[str]
    """The names of those that the user has set."""

    @property
    def is_openai_itself(self) -> bool:
        return f".{urlsplit(self.address).hostname}".endswith(".openai.com")

    @property
    def may_be_local(self) -> bool:
        return self.provider is providers.OPENAI and not self.is_openai_itself

    @classmethod
    def read(cls, environment: Mapping[str, str], *, needs_model: bool = True) -> Self:
        variables = {name: text.strip() for name, text in environment.items() if text.strip()}
        provider = providers.named(variables.get(f"{_PREFIX}PROVIDER", ""))
        if provider is None:
            raise InvalidInput(f"Set {_PREFIX}PROVIDER to one of {', '.join(providers.PROVIDERS)}.")
        key = _key(variables, provider)
        model = variables.get(f"{_PREFIX}MODEL") or variables.get(provider.model_variable, "")
        if needs_model and not model:
            raise InvalidInput(
                f"{provider.model_variable} is not set. `buzz-agent --models` lists them."
            )
        address = variables.get(provider.address_variable, provider.address)
        api = variables.get("OPENAI_COMPAT_API", "auto").lower()
        if api not in ("auto", "chat", "responses"):
            raise InvalidInput("Set OPENAI_COMPAT_API to auto, chat or responses.")
        hook_servers, state = variables.get("MCP_HOOK_SERVERS", ""), variables.get(STATE_VARIABLE)
        return cls(
            provider=provider,
            key=key,
            model=model,
            address=providers.checked_address(address, provider.address_variable),
            anthropic_version=variables.get("ANTHROPIC_API_VERSION", "2023-06-01"),
            openai_api=api,
            system_prompt=_system_prompt(variables),
            hook_servers=frozenset(map(str.strip, hook_servers.split(","))),
            state=Path(state).expanduser() if state else None,
            limits=_limits(variables),
            chosen_limits=frozenset(
                x for x in BuzzAgentLimits.__struct_fields__ if _PREFIX + x.upper() in variables
            ),
        )


def _key(variables: Mapping[str, str], provider: ModelProvider) -> str:
    if KEY_FILE_VARIABLE in variables:
        key = _file(variables, KEY_FILE_VARIABLE)
        return providers.checked_key(key, f"What {KEY_FILE_VARIABLE} holds")
    if provider.key_variable not in variables:
        local = " A local server takes any word." if provider is providers.OPENAI else ""
        raise InvalidInput(f"{provider.key_variable} is not set. Set it to your key.{local}")
    return providers.checked_key(variables[provider.key_variable], provider.key_variable)


def _system_prompt(variables: Mapping[str, str]) -> str:
    text = f"{_PREFIX}SYSTEM_PROMPT"
    file = f"{_PREFIX}SYSTEM_PROMPT_FILE"
    if text in variables and file in variables:
        raise InvalidInput(f"Set {text} or {file}, not both.")
    return _file(variables, file) if file in variables else variables.get(text, _DEFAULT_PROMPT)


def _file(variables: Mapping[str, str], variable: str) -> str:
    return text_of(Path(variables[variable]).expanduser(), f"the file in {variable}")


def _limits(variables: Mapping[str, str]) -> BuzzAgentLimits:
    chosen = {}
    for limit in msgspec.structs.fields(BuzzAgentLimits):
        variable = _PREFIX + limit.name.upper()
        if text := variables.get(variable):
            try:
                chosen[limit.name] = msgspec.convert(text, limit.type, strict=False)
            except msgspec.ValidationError:
                cause = f"{variable} cannot be “{one_line(text, 40)}”."
                raise InvalidInput(f"{cause} Give a number like {limit.default:d}.") from None
    limits = BuzzAgentLimits(**chosen)
    if "max_output_tokens" not in chosen:
        output = min(limits.max_output_tokens, max(limits.max_context_tokens // 4, 1))
        limits = msgspec.structs.replace(limits, max_output_tokens=output)
    if limits.max_output_tokens >= limits.max_context_tokens:
        raise InvalidInput(
            f"{_PREFIX}MAX_OUTPUT_TOKENS must be less than {_PREFIX}MAX_CONTEXT_TOKENS."
        )
    return limits
