"""The model providers that `buzz-agent` speaks to, and the variables that choose one."""

from urllib.parse import urlsplit

import msgspec

from buzz_agents.config.runtimes import RUNTIMES
from buzz_core.errors import InvalidInput

KEY_FILE_VARIABLE = "BUZZ_AGENT_API_KEY_FILE"
STATE_VARIABLE = "BUZZ_AGENT_STATE_DIR"


class ModelProvider(msgspec.Struct, frozen=True):
    id: str
    name: str
    key_variable: str
    model_variable: str
    address_variable: str
    address: str
    """The default, if there is one."""


def _provider(id_: str, name: str, prefix: str, address: str) -> ModelProvider:
    return ModelProvider(
        id_, name, f"{prefix}_API_KEY", f"{prefix}_MODEL", f"{prefix}_BASE_URL", address
    )


ANTHROPIC = _provider("anthropic", "Anthropic", "ANTHROPIC", "https://api.anthropic.com")
OPENAI = _provider("openai", "OpenAI or local", "OPENAI_COMPAT", "https://api.openai.com/v1")
OPENROUTER = _provider("openrouter", "OpenRouter", "OPENROUTER", "https://openrouter.ai/api/v1")
DATABRICKS = ModelProvider(
    "databricks", "Databricks", "DATABRICKS_TOKEN", "DATABRICKS_MODEL", "DATABRICKS_HOST", ""
)
PROVIDERS = {each.id: each for each in (ANTHROPIC, OPENAI, OPENROUTER, DATABRICKS)}
SECRET_VARIABLES = (
    KEY_FILE_VARIABLE,
    *(each.key_variable for each in PROVIDERS.values()),
    *("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_IDENTITY_TOKEN"),
    *("ANTHROPIC_WEBHOOK_SIGNING_KEY",),
    *(name for runtime in RUNTIMES for name in runtime.secret_variables),
    *("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_CUSTOM_HEADERS", "OPENAI_WEBHOOK_SECRET"),
)
"""What signs in to a provider, for our runtime, the providers' SDKs and the other runtimes."""


def named(id_: str) -> ModelProvider | None:
    return PROVIDERS.get(id_.strip().lower().removesuffix("-compat"))


def checked_address(text: str, label: str) -> str:
    try:
        parts = urlsplit(address := text.strip().rstrip("/"))
        is_plain = address.isprintable() and " " not in address and "@" not in parts.netloc
        if is_plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return address
    except ValueError:
        pass
    raise InvalidInput(
        f"{label} must be an http or https URL with no password, like http://localhost:11434/v1."
    )


def checked_key(text: str, label: str) -> str:
    key = text.strip()
    if not (key and key.isascii() and key.isprintable() and " " not in key):
        raise InvalidInput(f"{label} must be one word of plain ASCII. Copy the key again.")
    return key
