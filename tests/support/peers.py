"""The outside programs that `make interop` installs, set up to reach only a mock model."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

PEERS = Path(__file__).parents[2] / ".peers"
RUNTIME_PEERS = Path(os.environ.get("RUNTIME_PEERS", PEERS))
"""`make interop-latest` has the newest runtimes in a folder of their own."""

_CODEX_CONFIG = """\
model = "{model}"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false
[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "OPENAI_API_KEY"
"""
_GEMINI_SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}
_SWITCHED_ON = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC DISABLE_TELEMETRY DISABLE_AUTOUPDATER "
    "DISABLE_ERROR_REPORTING NO_BROWSER GOOSE_DISABLE_KEYRING GOOSE_TELEMETRY_OFF "
    "OPENCODE_DISABLE_AUTOUPDATE OPENCODE_DISABLE_MODELS_FETCH OPENCODE_DISABLE_LSP_DOWNLOAD "
    "OPENCODE_DISABLE_DEFAULT_PLUGINS OPENCODE_DISABLE_SHARE"
)


def installed(relative):
    path = PEERS / relative
    assert path.exists(), f"{relative} is missing; `make interop` installs it"
    return path


@dataclass(kw_only=True)
class RealRuntime:
    command: tuple[str, ...]
    program: str = ""
    """A pattern for its file in node_modules, if that is not in .bin."""
    shell_tool: tuple[str, str]
    """Its name, and that of its argument."""
    shell_arguments: dict = field(default_factory=dict)
    write_tool: tuple[str, str, str] | None = None
    other_model: str = ""
    thinking_model: str = ""
    own_command: str = "compact"

    def shell(self, line):
        name, argument = self.shell_tool
        return name, {argument: line, **self.shell_arguments}

    def write(self, path):
        if self.write_tool is None:
            patch = f"*** Begin Patch\n*** Add File: {path.name}\n+written\n*** End Patch"
            return self.shell(f"apply_patch <<'END'\n{patch}\nEND")
        name, where, what = self.write_tool
        return name, {where: str(path), what: "written"}

    def environment(self, folder, url):
        """Everything that it gets: a fresh HOME, dummy keys, and a PATH with only itself on it."""
        files = {
            ".codex/config.toml": _CODEX_CONFIG.format(url=url, model="gpt-5"),
            ".gemini/settings.json": json.dumps(_GEMINI_SETTINGS),
            ".config/opencode/opencode.json": json.dumps(_opencode_config(url)),
        }
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True)
            (folder / path).write_text(text)
        (programs := folder / "bin").mkdir()
        found = sorted(
            (RUNTIME_PEERS / "node_modules").glob(self.program or f".bin/{self.command[0]}")
        )
        assert found, f"{self.command[0]} is missing; `make interop` installs it"
        (programs / self.command[0]).symlink_to(found[0])
        (programs / "node").symlink_to(installed("node/bin/node"))
        return dict.fromkeys(_SWITCHED_ON.split(), "1") | {
            "HOME": str(folder),
            "PATH": f"{programs}:/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "npm_config_registry": url,  # OpenCode installs its plugins' library at every start.
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": url,
            "OPENAI_API_KEY": "dummy",
            "OPENAI_HOST": url,
            "GOOSE_PROVIDER": "openai",
            "GOOSE_MODEL": "gpt-4o",
            "GOOSE_DISABLE_SESSION_NAMING": "true",
            "GOOSE_DISABLE_TOOL_CALL_SUMMARY": "true",
            "GEMINI_API_KEY": "dummy",
            "GEMINI_MODEL": "gemini-2.5-pro",
            "GOOGLE_GEMINI_BASE_URL": url,
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
            "COPILOT_MODEL": "claude-sonnet-4.5",
        }


def _opencode_config(url):
    model = {"modalities": {"input": ["text", "image"], "output": ["text"]}}
    model["limit"] = {"context": 100_000, "output": 4000}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
        "models": {"gpt-4o": model, "gpt-4o-mini": model, "gpt-5": model | {"reasoning": True}},
    }
    return {"provider": {"mock": provider}, "enabled_providers": ["mock"], "model": "mock/gpt-4o"}


# Codex's sandbox allows no network and no writes, so its model has to ask for a way out.
_ESCALATED = {"sandbox_permissions": "require_escalated", "justification": "It is needed."}
RUNTIMES = {
    "claude": RealRuntime(
        command=("claude-agent-acp",),
        shell_tool=("Bash", "command"),
        write_tool=("Write", "file_path", "content"),
        other_model="sonnet",
        own_command="context",
    ),
    "codex": RealRuntime(
        command=("codex-acp",),
        shell_tool=("exec_command", "cmd"),
        shell_arguments=_ESCALATED,
        other_model="gpt-5.5",
        thinking_model="gpt-5.5",
        own_command="status",
    ),
    "goose": RealRuntime(
        command=("goose", "acp"),
        program="@aaif/goose-binary-*/bin/goose",
        shell_tool=("shell", "command"),
        write_tool=("write", "path", "content"),
        other_model="gpt-4.1",
        thinking_model="o3",
    ),
    "gemini": RealRuntime(
        command=("gemini", "--acp"),
        shell_tool=("run_shell_command", "command"),
        write_tool=("write_file", "file_path", "content"),
        other_model="gemini-3-flash-preview",
        own_command="about",
    ),
    "opencode": RealRuntime(
        command=("opencode", "acp"),
        program="opencode-*-*/bin/opencode",
        shell_tool=("bash", "command"),
        write_tool=("write", "filePath", "content"),
        other_model="mock/gpt-4o-mini",
        thinking_model="mock/gpt-5",
    ),
    "copilot": RealRuntime(
        command=("copilot", "--acp"),
        shell_tool=("bash", "command"),
        shell_arguments={"description": "It is needed."},
        write_tool=("create", "path", "file_text"),
        other_model="gpt-4.1",
        own_command="context",
    ),
}
