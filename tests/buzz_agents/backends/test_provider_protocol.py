import json
import re

import pytest

from buzz_agents.backends.protocol import Backend
from buzz_agents.backends.ssh.config import SshConfig
from tests.support.deploying import API_KEY, agent_for, ask, deploy
from tests.support.relay import agent_of, person

IDENTITY = agent_of(person())
RELAY = "ws://127.0.0.1:9"


def answer(agent, config=None, act=lambda *_: None):
    request = {"op": "deploy", "agent": agent, "provider_config": config or {"host": "box"}}
    return Backend("Test", "", SshConfig, act, print).answer(json.dumps(request).encode())


def launched(agent, config=None):
    calls = []
    assert answer(agent, config, lambda *both: calls.append(both))["ok"]
    return calls[0]


@pytest.fixture
def bare(tmp_path):
    """A machine with no ssh, kubeconfig or Kubernetes client."""
    (tmp_path / "kubernetes.py").write_text("raise ModuleNotFoundError('kubernetes')")
    return dict.fromkeys(("PATH", "PYTHONPATH", "KUBECONFIG", "HOME"), str(tmp_path))


@pytest.mark.parametrize(("provider", "needed"), [("ssh", "host"), ("kubernetes", "image")])
async def test_info_describes_a_form_that_a_caller_accepts(provider, needed, bare):
    info = await ask(provider, b'{"op":"info","request_id":"1"}', **bare)
    assert (info["ok"], info["protocol_version"]) == (True, 1)
    fields = info["config_schema"]["properties"]
    assert info["config_schema"]["required"] == [needed] and len(fields) <= 20
    for name, field in fields.items():
        assert not re.search("key|secret|password|token|credential", name)
        assert field["type"] in ("string", "integer", "boolean")
        assert field["title"] and field["description"] and ("default" in field or name == needed)


@pytest.mark.parametrize(
    ("provider", "config", "expected"),
    [
        ("ssh", {"host": "box"}, "There is no ssh"),
        ("ssh", {"host": "-V"}, "not a host"),
        ("ssh", {"host": "box; true"}, "not a host"),
        ("kubernetes", {"image": "x"}, ".[kubernetes]"),
    ],
)
async def test_what_is_missing_here_is_named(provider, config, expected, bare):
    assert expected in (await deploy(provider, agent_for(IDENTITY, RELAY), config, **bare))["error"]


def test_a_bad_request_gets_a_reason():
    deep = b'{"op":"info","x":' + b"[" * 10**5
    no_key = b'{"op":"remove","removal":{"pubkey":"scout"}}'
    for written in (b"", b"[]", b'{"op":"\xff"}', b'{"op":"deploy"}', deep, b" " * 2**21, no_key):
        reply = Backend("Test", "", SshConfig, print, print).answer(written)
        assert not reply["ok"] and "request" in reply["error"]


@pytest.mark.parametrize(
    ("change", "config", "expected"),
    [
        ({"private_key_nsec": ""}, None, "private_key_nsec is not usable"),
        ({"auth_tag": None}, None, "no owner"),
        ({"relay_url": "nowhere"}, None, "not a relay URL"),
        ({"launch": {}}, None, "no runtime"),
        ({"launch": {"command": "x", "env": {"A=B": ""}}}, None, "name is not usable"),
        ({"launch": {"command": "x", "env": {"A": "\0"}}}, None, "A holds a NUL"),
        ({"launch": {"command": "x", "args": [IDENTITY.keys.nsec]}}, None, "the agent's key"),
        ({"system_prompt": "é" * 70_000}, None, "Shorten it"),
        ({}, {"host": " "}, "host is needed"),
        ({}, {"host": "box", "harness": "a\nb"}, "control character"),
        ({}, {"host": "box", "port": 70000}, "port"),
        ({}, {"host": "box", "prot": 22}, "prot"),
    ],
)
def test_a_bad_agent_or_setting_is_refused(change, config, expected):
    assert expected in answer(agent_for(IDENTITY, RELAY) | change, config)["error"]


def test_variables_rank_as_policy_then_user_then_identity():
    forged = ("BUZZ_PRIVATE_KEY", "BUZZ_ACP_PRIVATE_KEY", "BUZZ_ACP_NO_PRESENCE", "PATH")
    overruled = ("BUZZ_RELAY_URL", "BUZZ_ACP_RESPOND_TO", "BUZZ_ACP_EXIT_AFTER_INACTIVITY")
    env = dict.fromkeys((*forged, *overruled, "B"), "user")
    agent = agent_for(IDENTITY, RELAY, policy_env={"A": "policy", "B": "policy"}, env=env)
    launch, config = launched(agent | {"env_vars": {"C": "old"}}, {"host": "box", "port": "22"})
    assert config.port == 22
    assert launch.variables(5) == {
        "A": "policy",
        "B": "user",
        "BUZZ_ACP_ALLOW_VARIABLE": "A,B",
        "BUZZ_AUTH_TAG": agent["auth_tag"],
        "BUZZ_RELAY_URL": RELAY,
        "BUZZ_ACP_RESPOND_TO": "owner-only",
        "BUZZ_ACP_RESPOND_TO_ALLOWLIST": "",
        "BUZZ_ACP_EXIT_AFTER_INACTIVITY": "5",
    }


def test_a_caller_that_sends_no_launch_is_understood():
    older = {"launch": None, "agent_command": "buzz-agent", "env_vars": {"C": "1"}, "model": "m"}
    launch, _ = launched(agent_for(IDENTITY, RELAY) | older)
    expected = {"C": "1", "BUZZ_ACP_MODEL": "m", "BUZZ_ACP_MCP_COMMAND": "buzz-dev-mcp"}
    assert launch.runtime == "buzz-agent" and expected.items() <= launch.variables(0).items()


def test_even_a_crash_shows_no_secret():
    agent = agent_for(IDENTITY, RELAY, env={"MODEL_API_KEY": API_KEY, "PASSWORD": "two\nlines"})

    def crash(*_):
        leaked = (agent["private_key_nsec"], API_KEY, "two\nlines", "https://ada:hush@box")
        raise OSError(f"{leaked}\x1b")

    error = answer(agent, act=crash)["error"]
    assert error.endswith("('[removed]', '[removed]', '[removed]', 'https://[removed]@box')\ufffd")
