import base64
import json
import os
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from buzz_agents.config.providers import ANTHROPIC, OPENAI
from buzz_agents.hosting.agents import AgentHost
from buzz_agents.hosting.built_in import ProviderAccess
from buzz_agents.hosting.deployments import MayBeRunning, RemoteTarget
from buzz_agents.hosting.from_persona import ImportOptions, import_persona
from buzz_agents.hosting.own_relay import OwnRelay, own_keys
from buzz_agents.hosting.remote import discovery, provider, relay_address, schema
from buzz_agents.hosting.sharing import Sharing, SharingMethod
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.local.process_lock import ProcessLock
from buzz_core.nostr.address import RelayAddress
from buzz_core.personas.formats import pack
from buzz_core.personas.model import Bundle, Capability, Persona
from buzz_core.personas.parsing import file_tree
from tests.support.deploying import moved, persona_agent
from tests.support.mock_provider import KEY, mock_provider
from tests.support.programs import run
from tests.support.provider import SCHEMA, installed_in
from tests.support.waiting import until
from tests.support.wire_formats import Step

API_KEY = "sk-ant-very-private"
LEAK = """
import base64
from buzz_core.nostr import Keys
nsec, env = agent["private_key_nsec"], agent["launch"]["env"]
secret = Keys.parse(nsec)._private.secret.hex()
text = f"no room {nsec} {secret.upper()} {env} {base64.b64encode(nsec.encode())}"
"""


@pytest.fixture
def providers(tmp_path, monkeypatch):
    with installed_in(tmp_path, monkeypatch) as installed:
        yield installed


@pytest.fixture
async def host(relay, home):
    return AgentHost((await relay.workspace("Ada")).client, home, is_own_workspace=False)


async def remote_agent(host, on="box", command=("buzz-agent",), **place):
    place = RemoteTarget(on, **{"config": {"host": "h"}, "relay": str(host.client.relay)} | place)
    access = ProviderAccess(ANTHROPIC, ANTHROPIC.address, API_KEY)
    return await host.create("Far", "Watch", command, Path(), None, access, model="m", place=place)


@pytest.mark.cold
@pytest.mark.e2e
async def test_the_command_deploys_to_an_own_workspace_which_then_stays_up(providers, home):
    async def buzz(*arguments):
        return await run("buzz", "--as-me", "agents", *arguments)

    def relay_flags():
        pid = ProcessLock(home / "workspace").running().pid
        return " ".join(psutil.Process(pid).cmdline())

    providers.add("box")
    address = OwnRelay(own_keys(home).public, home).start()
    await run(
        "buzz", "--as-me", "channels", "create", "--name=ops", "--type=stream", "--visibility=open"
    )
    assert "box" in [each["name"] for each in (await buzz("providers")).json]
    assert (await buzz("providers", "box")).json[0]["required"]
    create = ("create", "--name=Far", "--job=Watch", "--channel=ops", "--runtime=scripted")
    create += ("--on=box", "--set=host=h")
    assert "cannot reach the relay" in (await buzz(*create)).err
    assert "--exit-when-idle" in relay_flags()
    made = (await buzz(*create, f"--agent-relay={address}")).json
    assert (made["running"], made["folder"], made["remote"]["agent_id"]) == (True, None, "box-1")
    assert made["remote"]["config"] == {"host": "h", "cores": 2, "spot": False}
    assert "--exit-when-idle" not in relay_flags()
    (first,) = providers.running()
    assert (await buzz("start", "Far")).json["running"]
    assert "Stop it before you move it" in (await buzz("move", "Far")).err
    assert providers.running() == [first]

    left = (await run("buzz-tui", "--stop")).out
    assert "Far may be running on box, and is left alone. It hears nothing" in left
    assert providers.running() == [first]

    async def is_back():
        return (await buzz("list")).json[0]["running"]

    await until(is_back)
    deleted = (await buzz("delete", "Far", "--yes")).json
    assert deleted["deleted"] and not providers.requests("remove")
    assert "on box (box-1): its key. This provider cannot remove" in deleted["warning"]
    await until(lambda: not providers.running())


@pytest.mark.e2e
async def test_the_built_in_runtime_answers_remotely_with_the_key_that_was_sent(host, providers):
    providers.add("box")
    general = await host.client.create_or_join("general")
    place = RemoteTarget("box", {"host": "h"}, str(host.client.relay))
    async with mock_provider("chat") as model:
        model.script = [Step(text="From afar")] * 3
        access = ProviderAccess(OPENAI, f"{model.url}/v1", KEY)
        agent = await host.create(
            "Far", "Watch", ["buzz-agent"], Path(), general, access, model="mock", place=place
        )
        await host.start(agent)
        await host.client.queries.send(general.id, "@Far hello")
        assert "From afar" in (await until(general.unread))[0].text
    assert "loopback" in host.warnings(agent)[0]


async def test_a_provider_gets_every_setting_on_a_private_copy(host, providers, monkeypatch):
    monkeypatch.setattr("buzz_agents.hosting.remote.control.ONLINE_SECONDS", 0)
    monkeypatch.setenv("GH_TOKEN", "ghp_private")
    path = providers.add("box", 'print(json.dumps({"ok": True, "agent_id": "box-1"}))')
    agent = await remote_agent(host, variables=("GH_TOKEN",))
    with pytest.raises(BuzzError, match=r"on box \(box-1\), but is not online.*no tunnel"):
        await host.start(agent)
    (info,), (deploy,) = providers.requests("info"), providers.requests("deploy")
    assert info["argv"] == deploy["argv"] != [str(path)]
    assert not Path(*deploy["argv"]).exists()
    launch = deploy["agent"]["launch"]
    assert launch["env"] == {"GH_TOKEN": "ghp_private", "ANTHROPIC_API_KEY": API_KEY}
    assert launch["policy_env"].items() >= {
        ("BUZZ_ACP_SYSTEM_PROMPT", "Watch"),
        ("BUZZ_ACP_MCP_COMMAND", "buzz-dev-mcp"),
        ("BUZZ_AGENT_MODEL", "m"),
    }
    assert str(host.home) not in json.dumps(deploy["agent"])

    assert host.to_resume() == []
    with pytest.raises(BuzzError, match="nothing can hear !shutdown"):
        await host.stop(agent)
    with pytest.raises(InvalidInput, match="runs on box, not here"):
        await host.stop_here(agent)
    local = replace(agent, place=None, folder=str(providers.far / "work"))
    with pytest.raises(BuzzError, match="runs on another machine"):
        await host.start(local)
    with pytest.raises(MayBeRunning):
        await host.update(local)
    await host.update(local, is_gone=True)
    assert host.get(agent.key).place is None


async def test_another_host_of_the_same_provider_is_a_move(host, providers):
    providers.add("box")
    agent = await remote_agent(host)
    await host.start(agent)
    elsewhere = replace(agent, place=replace(agent.place, config={"host": "other"}))
    with pytest.raises(InvalidInput, match="Stop it before you move it"):
        await host.update(elsewhere)
    assert host.get(agent.key).place == agent.place
    await host.stop(agent)
    await host.update(elsewhere)
    assert host.get(agent.key).place == elsewhere.place


@pytest.mark.parametrize(
    ("name", "change", "is_same"),
    [
        ("ssh", {"host": "other"}, False),
        ("ssh", {"port": 0, "path": "/opt/bin"}, True),
        ("kubernetes", {"namespace": "other"}, False),
        ("kubernetes", {"cpu_limit": "4"}, True),
    ],
)
def test_only_some_settings_of_our_providers_name_the_place(name, change, is_same):
    before = RemoteTarget(name, {"host": "h"})
    assert before.is_same_place(replace(before, config=before.config | change)) is is_same


async def test_a_bad_provider_is_explained_with_no_secret_shown(host, providers, monkeypatch):
    providers.add("box")
    agent = await remote_agent(host)
    nsec = host.identity_of(agent).keys.nsec
    for script, info, wanted in (
        ("", {"protocol_version": 2}, "speaks protocol 2, and we speak 1"),
        ("", {"protocol_version": None}, "names no protocol"),
        ("print('hello')", {}, "did not answer with one JSON object"),
        ("print('{\"ok\": true}')", {}, "no “agent_id”"),
        ("while True: print('x' * 9999)", {}, "more than 1 MB"),
        (LEAK + "print(json.dumps({'ok': False, 'error': text}))", {}, "no room"),
        (LEAK + 'print(\'{"ok": true, "agent_id": "a"}\'); sys.exit(text)', {}, "1.*no room"),
        ("time.sleep(60)", {}, "within 0.5 seconds"),
    ):
        providers.add("box", script, **info)
        if "sleep" in script:
            monkeypatch.setattr(provider, "DEPLOY_SECONDS", 0.5)
        with pytest.raises(BuzzError, match=wanted) as caught:
            await host.start(agent)
        said = str(caught.value)
        assert not host.identity_of(agent).keys.secret_is_in(said)
        assert API_KEY not in said and base64.b64encode(nsec.encode()).decode() not in said
        assert bool(providers.requests("deploy")) != bool(info)
        assert info or host.warnings(agent) == [
            said.replace("Far did not start", "Its last start failed")
        ]


async def test_what_cannot_travel_is_refused_before_anything_is_made(host, providers):
    providers.add("box")
    for wanted, fields in {
        "no buzz-backend-cloud on PATH": {"on": "cloud"},
        "a path on this machine": {"command": ("/usr/bin/goose",)},
        "hold a comma": {"command": ("goose", "a,b")},
        "looks like a secret": {"config": {"sshKey": "x"}},
        "at most 20": {"config": {f"f{n}": n for n in range(21)}},
        "only a variable's name": {"variables": ("A=hidden",)},
        "cannot be passed on": {"variables": ("BUZZ_PRIVATE_KEY",)},
        "cannot reach the relay": {"relay": ""},
    }.items():
        with pytest.raises(BuzzError, match=wanted):
            await remote_agent(host, **fields)
    assert host.all() == []


async def test_buzzs_own_request_takes_a_persona_that_needs_no_files(
    host, providers, tmp_path, monkeypatch
):
    monkeypatch.setattr("buzz_agents.hosting.remote.control.ONLINE_SECONDS", 0)
    providers.add("box", 'print(json.dumps({"ok": True, "agent_id": "box-1"}))', persona="other")
    choices = ImportOptions(command=("goose", "acp"), model="", folder=tmp_path)
    plain = Persona(id="plain", name="Plain", description="Plain", prompt="Watch")
    agent = await import_persona(host, plain, Bundle(personas=[plain]), choices)
    agent = await moved(host, agent, "box", {"host": "h"}, ())
    with pytest.raises(BuzzError, match="is not online"):
        await host.start(agent)
    (deploy,) = providers.requests("deploy")
    assert set(deploy) == {"op", "request_id", "agent", "provider_config", "argv"}
    assert "only the job" in host.warnings(agent)[0]
    host.folder_of(agent.key).team_file.touch()
    with pytest.raises(BuzzError, match="is a router, and no provider carries its team"):
        await host.start(agent)


async def test_a_persona_is_not_sent_unless_all_of_it_can_go(
    relay, providers, tmp_path, monkeypatch
):
    monkeypatch.setenv("DOCS_TOKEN", "private")
    providers.add("plain")
    providers.add("small", persona={"max_pack_bytes": 5000})
    providers.add("box", persona={"max_pack_bytes": 50_000})
    files = {"skills/review/table.bin": os.urandom(9000)}
    host, agent, _ = await persona_agent(relay, tmp_path, files=files, tools=[Capability("read")])
    for on, variables, wanted in [
        ("plain", ("DOCS_TOKEN",), "carry Far's skills, MCP servers, hooks and limit to reading"),
        ("small", ("DOCS_TOKEN",), "small carries up to 5 kB"),
        ("box", (), "MCP server docs needs DOCS_TOKEN. Name that in Pass variables"),
    ]:
        with pytest.raises(InvalidInput, match=wanted):
            await moved(host, agent, on, {"host": "h"}, variables)
    assert host.get(agent.key) == agent

    agent = await moved(host, agent, "box", {"host": "h"})
    providers.add("box")  # Replaced by one that carries none.
    with pytest.raises(BuzzError, match="The provider box cannot carry"):
        await host.start(agent)
    bundle = pack.read(pack.open_(stored := host.folder_of(agent.key).pack_file))
    bundle.files["hooks/start.sh"] += b"echo more\n"
    stored.write_bytes(file_tree.zipped(pack.write(bundle)))
    with pytest.raises(BuzzError, match="commands have changed since you agreed"):
        await host.start(agent)
    assert providers.requests("deploy") == []


def test_the_first_provider_on_the_path_wins(providers, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    first, later = providers.add("box"), tmp_path / ".local/bin/buzz-backend-box"
    later.parent.mkdir(parents=True)
    later.symlink_to(first)
    providers.add("Bad.name")
    providers.add("off").chmod(0o644)
    found = discovery.installed()
    assert found["box"] == [first, later]
    assert not found.keys() & {"Bad.name", "off"}


def test_settings_take_their_types_from_the_schema():
    fields = schema.fields_of(SCHEMA)
    typed = {"host": " h ", "share": "0.5", "spot": "yes", "zone": "south"}
    wanted = {"host": "h", "cores": 2, "share": 0.5, "spot": True, "zone": "south"}
    assert schema.config_from(fields, typed) == wanted
    for bad in ({"host": ""}, {"cores": "1.5"}, {"share": "nan"}, {"zone": "east"}, {"x": "1"}):
        with pytest.raises(InvalidInput):
            schema.config_from(fields, typed | bad)
    assert schema.fields_of({"properties": [1], "required": 3}) == []


def test_a_shared_workspace_is_reached_by_its_public_address():
    ours, proxy = (
        RelayAddress("127.0.0.1", 20000),
        Sharing(SharingMethod.PROXY, "https://buzz.example"),
    )
    assert str(relay_address.relay_for(ours, proxy, "")) == "wss://buzz.example"
    with pytest.raises(InvalidInput, match="does not answer to"):
        relay_address.relay_for(ours, Sharing(), "ws://127.0.0.1:3000")
