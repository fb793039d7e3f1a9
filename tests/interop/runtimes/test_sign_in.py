"""Each real runtime starts with no key, is signed in, and answers with no restart of its agent.

The logins of Claude Code and Copilot CLI, and Gemini's with Google, cannot be pointed at a mock.
They are listed and not run. A wrapper gives the first two a key instead.
"""

import base64
import json
import shlex
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp import web

from buzz_agents.config.settings import AgentLimits
from buzz_agents.hosting import sign_in
from buzz_agents.hosting.agent_config import AgentFolder
from buzz_agents.hosting.deployments import RemoteTarget
from tests.support.mock_model import serving
from tests.support.programs import SCRIPTED_RUNTIME, program
from tests.support.real_agent import feature
from tests.support.sshd import running_sshd
from tests.support.terminal import on_terminal
from tests.support.waiting import until

pytestmark = pytest.mark.interop

KEY = "test-only-5b1e77"
NOTICE = "my runtime is not signed in. My owner can sign in with /login, and then ask again."
METHODS = {
    "claude": ["claude-login", "console-login"],
    "codex": ["api-key", "chat-gpt-device-code"],
    "goose": ["goose-provider"],
    "gemini": ["oauth-personal", "gemini-api-key", "vertex-ai"],
    "opencode": ["opencode-login"],
    "copilot": ["copilot-login"],
}
DIALOGS = {
    "codex": [("Sign in with [1]", "1\n"), ("API key (not shown)", f"{KEY}\n")],
    "goose": [
        ("Configure Providers", "\r"),
        ("> Anthropic", "\r"),
        ("ANTHROPIC_API_KEY", f"{KEY}\r"),
        ("advanced settings?", "\r"),
        ("Enter a model", "\r"),
        ("Select thinking effort", "\r"),
    ],
    "gemini": [
        ("Sign in with [1]", "2\n"),
        ("Paste your API key here", KEY),
        (KEY, "\r"),
        ("Type your message", "/quit"),
        ("Exit the cli", "\r"),
    ],
    "opencode": [("Select provider", "\r"), ("Enter your API key", f"{KEY}\r")],
}
"""What each shows, and what is then typed."""
_SIGNING_IN = (
    *("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "GOOSE_PROVIDER", "GOOSE_MODEL"),
    *("COPILOT_OFFLINE", "COPILOT_PROVIDER_BASE_URL"),
)


@pytest.fixture
def removed(agent, model):
    """Sign the agent's runtime out, and return the variables that had signed it in."""
    variables, home = agent.environment, Path(agent.environment["HOME"])
    del variables["NO_BROWSER"]
    variables |= {"SSH_CONNECTION": "1", "DISPLAY": ":9", "GEMINI_FORCE_FILE_STORAGE": "true"}
    variables |= {"TERM": "xterm-256color", "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    # Whatever a signed-out runtime would ask of its vendor ends at the mock.
    variables |= {"HTTPS_PROXY": model.url, "NO_PROXY": "127.0.0.1"}
    codex = home / ".codex/config.toml"
    text = codex.read_text().replace('env_key = "OPENAI_API_KEY"', "requires_openai_auth = true")
    codex.write_text(f'chatgpt_base_url = "{model.url}"\n{text}')
    provider = {"anthropic": {"options": {"baseURL": f"{model.url}/v1"}}}
    opencode = {"provider": provider, "enabled_providers": ["anthropic"]}
    opencode["model"] = "anthropic/claude-sonnet-4-5"
    (home / ".config/opencode/opencode.json").write_text(json.dumps(opencode))
    (home / ".config/goose").mkdir()
    goose = f"ANTHROPIC_HOST: {model.url}\nGOOSE_TELEMETRY_ENABLED: false\n"
    (home / ".config/goose/config.yaml").write_text(goose)
    return {name: variables.pop(name) for name in _SIGNING_IN}


@asynccontextmanager
async def buzz_acp(agent, *arguments):
    """Run it on a terminal until it has ended well."""
    scrubbed = ("env", "-i", *(f"{name}={text}" for name, text in agent.environment.items()))
    flags = (f"--workdir={agent.folder}", f"--agent-command={agent.runtime.command[0]}")
    async with on_terminal(*scrubbed, program("buzz-acp"), *flags, *arguments) as terminal:
        try:
            yield terminal
            await until(lambda: terminal.process.poll() is not None)
        finally:
            print(terminal.output.decode(errors="replace")[-3000:])
        assert terminal.process.returncode == 0


@feature("Signs in")
async def test_its_methods_over_ssh_are_listed(agent, removed, name):
    async with buzz_acp(agent, "auth-methods") as terminal:
        await terminal.shows(f"{METHODS[name][-1]}\t")
    lines = terminal.output.decode().splitlines()
    assert [line.partition("\t")[0] for line in lines if "\t" in line] == METHODS[name]


@feature("Signs in")
async def test_it_says_to_sign_in_and_then_works_with_no_restart(agent, removed, name, tmp_path):
    (given := tmp_path / "given").touch()
    (wrapper := tmp_path / "wrapper").write_text(f'#!/bin/sh\n. {given}\nexec "$@"\n')
    wrapper.chmod(0o700)
    async with agent.running(
        f"--allow-read={given}", command=(str(wrapper), *agent.runtime.command)
    ):
        assert await agent.answer_to(await agent.ask("hi")) == [f"I could not answer: {NOTICE}"]
        if name in DIALOGS:
            with Path(agent.environment["HOME"], ".config/goose/config.yaml").open("a") as goose:
                goose.write("GOOSE_PROVIDER: anthropic\n")  # So that its list starts there.
            async with buzz_acp(agent, "authenticate") as terminal:
                seen = 0
                for shown, typed in DIALOGS[name]:
                    await terminal.shows(shown, seen)
                    if KEY in typed:  # goose draws its prompt before it turns the echo off.
                        await until(lambda: not terminal.echoes)
                    seen = len(terminal.output)
                    terminal.write(typed)
            assert name == "gemini" or KEY.encode() not in terminal.output
        else:
            given.write_text(shlex.join(["export", *map("=".join, removed.items())]))
        assert await agent.answer_to(await agent.ask("hi again")) == ["Done"]


@pytest.mark.parametrize("name", ["codex"])
async def test_codex_shows_its_device_code_and_waits(agent, removed, model):
    claims = {"https://api.openai.com/auth": {"chatgpt_account_id": "a"}, "email": "a@example.org"}
    token = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.eA"
    answers = {"usercode": {"device_auth_id": "d", "user_code": "WXYZ-1234", "interval": "1"}}

    origin = model.url.replace("http:", "https:")
    account = {"id": "a", "account_routing_override": "NO_CONSTRAINT"}
    answers["check"] = {"accounts": [account | {"workspace_backend_origin": origin}]}

    async def issuer(request):
        answer = answers.get(request.path.rpartition("/")[2])
        return web.json_response(answer or {}, status=200 if answer else 403)

    async with serving(issuer) as url:
        agent.environment["CODEX_APP_SERVER_LOGIN_ISSUER"] = url
        config = Path(agent.environment["HOME"], ".codex/config.toml")
        config.write_text(config.read_text().replace(model.url, url))
        async with buzz_acp(agent, "authenticate", "--method-id=chat-gpt-device-code") as terminal:
            await terminal.shows("enter this code: WXYZ-1234")
            await terminal.shows(f"{url}/codex/device")
            tokens = ("id_token", "access_token", "refresh_token")
            codes = ("authorization_code", "code_challenge", "code_verifier")
            answers["token"] = dict.fromkeys(codes, "c") | dict.fromkeys(tokens, token)
    assert token in Path(agent.environment["HOME"], ".codex/auth.json").read_text()


async def test_the_command_shown_for_an_agent_on_an_ssh_host_signs_it_in(tmp_path):
    async with running_sshd(tmp_path / "host") as host:
        (runtime := host.home / "my tools/assistant").parent.mkdir()
        script = Path(SCRIPTED_RUNTIME[1]).with_name("signing_runtime.py")
        runtime.write_text(f'#!/bin/sh\nexec {SCRIPTED_RUNTIME[0]} {script} "$@"\n')
        runtime.chmod(0o700)
        agent = SimpleNamespace(name="Far", command=["assistant", "a, 'b'"], limits=AgentLimits())
        place = RemoteTarget("ssh", host.settings | {"path": "~/my tools", "port": host.port})
        _, line = sign_in.remote_steps(agent, place, AgentFolder(tmp_path), "code")
        async with on_terminal("sh", "-c", line) as terminal:
            await terminal.shows("Paste the code:")
            terminal.write("7\n")
            await until(lambda: terminal.process.poll() == 0)
    assert (host.home / "key").read_text() == "7"
