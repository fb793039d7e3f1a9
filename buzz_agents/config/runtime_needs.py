"""What each runtime needs of its owner's, in a sandbox. Paths are relative to a home folder."""

import msgspec

FOLDER_VARIABLES = {
    ".claude": "CLAUDE_CONFIG_DIR",
    ".codex": "CODEX_HOME",
    ".copilot": "COPILOT_HOME",
    ".config": "XDG_CONFIG_HOME",
    ".local/share": "XDG_DATA_HOME",
}
"""The owner may have moved these folders. Inside they are in their usual places."""


class RuntimeNeeds(msgspec.Struct, frozen=True, kw_only=True):
    variable_prefixes: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    """Files. They are copied in at each start, so a change inside never reaches the owner's."""
    shared: tuple[str, ...] = ()
    """Read-only, such as skills and instructions."""
    logins: tuple[str, ...] = ()
    """Copied in, and back when the runtime has renewed their tokens."""
    hosts: tuple[str, ...] = ()
    """Its vendor's, for models and for renewing a login."""
    telemetry_hosts: tuple[str, ...] = ()
    """Refused without asking anyone."""
    file_login_variables: dict[str, str] = {}
    """These make it keep its login in a file, since no keyring is inside."""


def _within(folder: str, *names: str) -> tuple[str, ...]:
    return tuple(f"{folder}/{name}" for name in names)


_SKILLS = (".agents/skills",)
_PROVIDER_PREFIXES = (
    *("ANTHROPIC_", "OPENAI_", "OPENROUTER_", "DATABRICKS_", "OLLAMA_", "GEMINI_", "GROQ_"),
    *("GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_", "AZURE_OPENAI_", "MISTRAL_", "DEEPSEEK_", "XAI_"),
    *("LITELLM_", "AWS_BEARER_TOKEN_BEDROCK", "AWS_REGION"),
)
_PROVIDER_HOSTS = (
    *("api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com", "openrouter.ai"),
    *("api.groq.com", "api.mistral.ai", "api.deepseek.com", "api.x.ai"),
)

ANY_PROVIDER = RuntimeNeeds(variable_prefixes=_PROVIDER_PREFIXES, hosts=_PROVIDER_HOSTS)
BUILT_IN = RuntimeNeeds(
    variable_prefixes=(
        *("BUZZ_AGENT_", "BUZZ_SHELL", "MCP_HOOK_"),
        *("ANTHROPIC_", "OPENAI_", "OPENROUTER_", "DATABRICKS_"),
    ),
    shared=(*_SKILLS, "AGENTS.md"),
    hosts=("api.anthropic.com", "api.openai.com", "openrouter.ai"),
)
CLAUDE = RuntimeNeeds(
    variable_prefixes=(
        *("ANTHROPIC_", "CLAUDE_", "DISABLE_", "ENABLE_TOOL_SEARCH", "MAX_THINKING_TOKENS"),
        *("MCP_TIMEOUT", "MCP_TOOL_TIMEOUT", "AWS_BEARER_TOKEN_BEDROCK", "AWS_REGION"),
        "CLOUD_ML_REGION",
    ),
    settings=(".claude.json", ".claude/settings.json"),
    shared=_SKILLS
    + _within(".claude", "CLAUDE.md", "agents", "commands", "hooks", "rules", "skills")
    + _within(".claude/plugins", "cache", "marketplaces", "installed_plugins.json"),
    logins=(".claude/.credentials.json",),
    hosts=("api.anthropic.com", "platform.claude.com", "claude.ai"),
    telemetry_hosts=("*.datadoghq.com", "statsig.anthropic.com", "downloads.claude.ai"),
)
CODEX = RuntimeNeeds(
    variable_prefixes=("OPENAI_", "CODEX_", "AZURE_OPENAI_"),
    settings=(".codex/config.toml",),
    shared=_SKILLS + _within(".codex", "AGENTS.md", "prompts", "rules"),
    logins=(".codex/auth.json",),
    hosts=("api.openai.com", "auth.openai.com", "chatgpt.com"),
    telemetry_hosts=("ab.chatgpt.com",),
)
GOOSE = RuntimeNeeds(
    variable_prefixes=("GOOSE_", *_PROVIDER_PREFIXES),
    settings=_within(".config/goose", "config.yaml", "permission.yaml", "secrets.yaml"),
    shared=_SKILLS + _within(".config/goose", ".goosehints", "custom_providers", "recipes"),
    hosts=_PROVIDER_HOSTS,
    telemetry_hosts=("*.posthog.com",),
    file_login_variables={"GOOSE_DISABLE_KEYRING": "1"},
)
GEMINI = RuntimeNeeds(
    variable_prefixes=(
        "GEMINI_",
        "GOOGLE_API_KEY",
        "GOOGLE_GEMINI_",
        "GOOGLE_GENAI_",
        "GOOGLE_CLOUD_",
    ),
    settings=_within(".gemini", "settings.json", ".env", "google_accounts.json"),
    shared=_SKILLS + _within(".gemini", "GEMINI.md", "commands", "extensions", "skills"),
    logins=_within(".gemini", "oauth_creds.json", "gemini-credentials.json"),
    hosts=tuple(f"{x}.googleapis.com" for x in ("generativelanguage", "cloudcode-pa", "oauth2")),
    telemetry_hosts=("play.googleapis.com",),
    file_login_variables={"GEMINI_FORCE_FILE_STORAGE": "true"},
)
OPENCODE = RuntimeNeeds(
    variable_prefixes=("OPENCODE_", *_PROVIDER_PREFIXES),
    settings=_within(".config/opencode", "opencode.json", "opencode.jsonc"),
    shared=_SKILLS + _within(".config/opencode", "AGENTS.md", "agents", "commands", "skills"),
    logins=(".local/share/opencode/auth.json",),
    hosts=("opencode.ai", "*.opencode.ai", "auth.openai.com", "chatgpt.com", *_PROVIDER_HOSTS),
)
COPILOT = RuntimeNeeds(
    variable_prefixes=("COPILOT_",),
    settings=_within(".copilot", "config.json", "settings.json", "mcp-config.json"),
    shared=_SKILLS + _within(".copilot", "copilot-instructions.md", "agents", "skills"),
    hosts=("*.githubcopilot.com", "api.github.com"),
    telemetry_hosts=("*.services.visualstudio.com", "*.events.data.microsoft.com"),
)
