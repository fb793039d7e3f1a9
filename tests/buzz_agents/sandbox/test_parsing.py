"""Addresses, the proxy's requests, and the errors from which a blocked attempt is told."""

import asyncio
import socket
from pathlib import Path

import pytest

from buzz_agents.config.runtime_needs import RuntimeNeeds
from buzz_agents.harness.sandboxing.blocked import ToolOutput, permits_needed
from buzz_agents.sandbox import hosts, variables
from buzz_agents.sandbox.home import SandboxHome
from buzz_agents.sandbox.hosts import Address
from buzz_agents.sandbox.layout import Access, Layout
from buzz_agents.sandbox.proxy import Proxy
from tests.support.sandboxed import web, write


@pytest.mark.parametrize(
    ("pattern", "covered", "others"),
    [
        (
            "Example.org.",
            ["example.org:443", "EXAMPLE.org:80"],
            ["example.org:22", "a.example.org:80"],
        ),
        ("*.example.org", ["a.b.example.org:443"], ["example.org:443", "badexample.org:443"]),
        ("localhost:5432", ["127.0.0.1:5432", "[::1]:5432"], ["localhost:5433", "10.0.0.1:5432"]),
    ],
)
def test_a_pattern_covers_its_hosts_and_ports_alone(pattern, covered, others):
    found = [x for x in (*covered, *others) if Address.parse(pattern).covers(Address.parse(x))]
    assert found == covered


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_only_a_models_address_is_taken_from_settings(ending):
    settings = [
        '\ufeffbase_url = "http://localhost:8080/v1"\n# base_url = "https://old.example.org"',
        '{"env": {"ANTHROPIC_BASE_URL": "https://gate.example.org", "DB_HOST": "localhost:5432"}}',
        "GOOSE_PROVIDER: ollama\nOPENAI_HOST: https://llm.example.org:8443\n",
    ]
    variables = {"PGHOST": "localhost:5432", "GOPROXY": "https://go.example.org,direct"}
    found = hosts.named_in(variables, [text.replace("\n", ending) for text in settings])
    assert [*map(str, found)] == [
        *("go.example.org", "localhost:8080", "gate.example.org", "llm.example.org:8443"),
        "localhost:11434",
    ]


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", b"400"),
        (b"\x16\x03\x01\xff\r\n\r\n", b"400"),
        (b"CONNECT example.org HTTP/1.1\r\n\r\n", b"400"),
        (b"CONNECT *.example.org:443 HTTP/1.1\r\n\r\n", b"400"),
        (b"CONNECT example.org:99999 HTTP/1.1\r\n\r\n", b"400"),
        (b"GET http://a/ HTTP/1.1\r\nA: " + b"a" * 70_000, b"431"),
        (b"GET http://localhost:PORT@example.org/ HTTP/1.1\r\n\r\n", b"403"),
        (b"GET http://localhost:PORT HTTP/1.1\r\nProxy-Authorization: x\r\n\r\n", b"200"),
        (b"GET http://localhost:PORT HTTP/1.1\r\nA: b\n\nGET http://a/ HTTP/1.1\r\n\r\n", b"400"),
        (b"GET http://localhost:PORT HTTP/1.1\r\nA: b\rConnection: keep-alive\r\n\r\n", b"400"),
        (b"GET http://localhost:PORT HTTP/1.1\r\nConnection : keep-alive\r\n\r\n", b"400"),
        (b"GET http://localhost:PORT HTTP/1.1\r\nA: b\r\n c: d\r\n\r\n", b"400"),
        (b"GET http://localhost:PORT HTTP/1.1\r\nA: \0\r\n\r\n", b"400"),
    ],
    ids=range(13),
)
async def test_the_proxy_answers_odd_requests(request_, status):
    async def refusal(address):
        return "No."

    listener = socket.create_server(("127.0.0.1", 0))
    async with web() as server:
        proxy = Proxy(lambda address: address == ("localhost", server.port), refusal)
        proxy.serve(listener)
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(request_.replace(b"PORT", b"%d" % server.port))
        assert (await reader.readline()).split()[1] == status
        writer.close()
        await proxy.close()
    assert server.requests == ["GET / HTTP/1.1\r\nConnection: close\r\n\r\n"] * (status == b"200")


@pytest.mark.parametrize(
    ("output", "wanted"),
    [
        ("cat: HOME/data/a.csv: No such file or directory", ["read HOME/data/a.csv"]),
        ("cat: INNER/data/a.csv: No such file or directory", ["read HOME/data/a.csv"]),
        ("ls: cannot access '../data': No such file or directory", ["read HOME/data"]),
        ("FileNotFoundError: [Errno 2] No such file or directory: '../data'", ["read HOME/data"]),
        ("touch: cannot touch 'HOME/data/b': Read-only file system", ["change HOME/data"]),
        ("/bin/sh: 1: cannot create .envrc: Read-only file system", ["change HOME/shop/.envrc"]),
        ("cat: HOME/typo: No such file or directory", []),
        ("cat: src/typo.py: No such file or directory", []),
        ("/bin/sh: 1: pytest: not found", []),
        (
            "error: could not write config file .git/config: Device or resource busy",
            ["change HOME/shop/.git/config"],
        ),
        ("HOME/data/a.csv", []),
        ("No such file: " + "/a" * 50_000 + "\0", []),
    ],
    ids=range(12),
)
def test_a_blocked_path_is_told_from_a_mistake(tmp_path, monkeypatch, output, wanted):
    monkeypatch.setenv("HOME", str(home := tmp_path / "ada"))
    write(home / "data/a.csv", "")
    write(home / "shop/.git/config", "")
    (layout := Layout()).allow(write(home / "shop/.envrc", "").parent, Access.WRITE)
    layout.protect(home / "shop/.envrc")
    layout.protect(home / "shop/.git/config")
    call = ToolOutput("", output.replace("HOME", str(home)).replace("INNER", "/in"), [], False)
    inner = SandboxHome(Path("/in"), RuntimeNeeds(), home / "shop", for_guests=False)
    found = permits_needed(call, layout, inner.as_outside)
    assert [str(each).replace(str(home), "HOME") for each in found] == wanted


async def test_a_refused_port_is_reported_if_something_listens_on_it():
    async with web() as server:
        output = f"curl: (7) Failed to connect to localhost port {server.port} after 0 ms"
        (permit,) = permits_needed(ToolOutput("", output, [], False), Layout(), Path)
    assert permit.target == f"localhost:{server.port}"
    assert permits_needed(ToolOutput("", output, [], False), Layout(), Path) == []


@pytest.mark.parametrize(
    ("name", "text", "keeps_its_model"),
    [
        ("c.toml", '\ufeffmodel = "m1"\r\n[mcp_servers.mail]\r\ncommand = "mail"\r\n', True),
        ("c.json", '\ufeff{"model": "m1", "mcp": {"mail": {}}}', True),
        ("c.jsonc", '// mine\n{"model": "m1"}', True),
        ("c.jsonc", '// mine\n{"model": "m1", "mcp": {"mail": {}}}', False),
        ("c.json", '{"model": "m1", "mcp": {"mail": {}}}'.encode("utf-16-le").decode(), False),
        ("c.yaml", "GOOSE_MODEL: m1\nextensions:\n  mail: {type: stdio}\n", True),
    ],
)
def test_a_guest_gets_no_server_however_the_settings_are_written(
    tmp_path, monkeypatch, name, text, keeps_its_model
):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path / name, text)
    needs = RuntimeNeeds(settings=(name,))
    SandboxHome(tmp_path / "inner", needs, tmp_path, for_guests=True).prepare(Layout())
    handed_in = (tmp_path / "inner" / name).read_text().replace("\0", "")
    assert "mail" not in handed_in and ("m1" in handed_in) is keeps_its_model


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ('registry = "https://npm.example.org/" ; ours', "https://npm.example.org/"),
        ("registry=https://ada:secret@npm.example.org/", None),
        ("; registry=https://npm.example.org/", None),
    ],
)
def test_a_mirror_is_passed_only_without_a_password(tmp_path, monkeypatch, line, wanted):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path / ".npmrc", f"fund=false\n{line}\n")
    assert variables.mirrors_in_settings().get("npm_config_registry") == wanted
