"""The files of a project that a machine or an agent acts on with nobody asking it to."""

import re

HOST_FILES = (
    *(".agents", ".claude", ".codex", ".cursor", ".gemini", ".goose", ".opencode", ".mcp.json"),
    *("opencode.json", "opencode.jsonc", ".github/hooks", ".github/copilot", ".github/mcp.json"),
    *(".vscode", ".idea", ".zed", ".devcontainer", ".exrc", ".nvim.lua", ".dir-locals.el"),
    *(".envrc", ".mise.toml", "mise.toml", ".husky", ".githooks", ".pre-commit-config.yaml"),
    *("lefthook.yml", ".lefthook.yml"),
)
"""Runtimes, editors, shells and git run what these name."""

_CI_FILES = (
    *(".github/workflows", ".github/actions", ".gitlab-ci.yml", ".gitlab/ci", ".circleci", ".ci"),
    *(".buildkite", ".woodpecker", ".woodpecker.yml", ".forgejo", ".gitea", ".drone.yml"),
    *(".travis.yml", "Jenkinsfile", "azure-pipelines.yml", "bitbucket-pipelines.yml", "CODEOWNERS"),
)
_AGENT_FILES = (
    *(".buzz.toml", ".agent-teams", "AGENTS.md", "CLAUDE.md", "GEMINI.md", ".cursorrules"),
    *(".goosehints", ".github/agents", ".github/copilot-instructions.md", ".github/instructions"),
)
_NAMES = (*HOST_FILES, *_CI_FILES, *_AGENT_FILES, ".gitattributes", ".gitmodules")
_PATH = re.compile(rf"(?i)(\A|/)(({'|'.join(map(re.escape, _NAMES))})(/|\Z)|\.github\Z)")


def is_sensitive(path: str) -> bool:
    """In any folder, and in any letter case, since some disks ignore that."""
    return bool(_PATH.search(path))
