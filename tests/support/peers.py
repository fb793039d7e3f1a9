"""The outside programs that `make interop` installs, set up to reach only a mock model."""

import shutil
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(__file__).parents[2] / ".peers"

_CODEX_CONFIG = """\
model = "mock"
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


def installed(relative):
    path = PEERS / relative
    assert path.exists(), f"{relative} is missing; `make interop` installs it"
    return path


@dataclass
class RealRuntime:
    command: tuple[str, ...]
    shell_tool: str
    shell_argument: str

    def shell(self, line):
        return self.shell_tool, {self.shell_argument: line}

    def environment(self, folder, model_url):
        """Everything that it gets: a fresh HOME, dummy keys, and a PATH with only itself on it."""
        programs = folder / "bin"
        (folder / ".codex").mkdir(parents=True)
        (folder / ".codex" / "config.toml").write_text(_CODEX_CONFIG.format(url=model_url))
        programs.mkdir()
        (programs / self.command[0]).symlink_to(installed(f"node_modules/.bin/{self.command[0]}"))
        (programs / "node").symlink_to(shutil.which("node"))
        quiet = (
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC DISABLE_TELEMETRY DISABLE_AUTOUPDATER "
            "DISABLE_ERROR_REPORTING NO_BROWSER GOOSE_DISABLE_KEYRING GOOSE_TELEMETRY_OFF"
        )
        return dict.fromkeys(quiet.split(), "1") | {
            "HOME": str(folder),
            "PATH": f"{programs}:/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": model_url,
            "OPENAI_API_KEY": "dummy",
            "OPENAI_HOST": model_url,
            "GOOSE_PROVIDER": "openai",
            "GOOSE_MODEL": "mock",
            "GOOSE_DISABLE_SESSION_NAMING": "true",
            "GOOSE_DISABLE_TOOL_CALL_SUMMARY": "true",
        }


RUNTIMES = {
    "goose": RealRuntime(("goose", "acp"), "shell", "command"),
    "claude": RealRuntime(("claude-agent-acp",), "Bash", "command"),
    "codex": RealRuntime(("codex-acp",), "exec_command", "cmd"),
}
