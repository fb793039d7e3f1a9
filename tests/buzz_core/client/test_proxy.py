"""Reaching a relay from behind a proxy. Only the proxy knows where relay.test is."""

import logging
import os
import socket
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from buzz_core.client.api import review, transfers
from buzz_core.client.transport.connection import Connection
from buzz_core.client.transport.failures import Untrusted
from buzz_core.client.transport.http import HttpClient, join_relay
from buzz_core.errors import Unreachable
from buzz_core.local import git as our_git
from buzz_core.local.proxy import proxy_for
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.git.repos import RepoName
from buzz_core.protocol.git.tickets import Tip
from relay.server.tls import Tls
from tests.support.connect_proxy import PASSWORD, connect_proxy
from tests.support.git import PLAIN_GIT, git, project_on
from tests.support.programs import run, started, variables_for
from tests.support.relay import person, running_relay
from tests.support.sandboxed import SandboxedAgent

PLAIN = RelayAddress("relay.test", 3000)
SECURE = replace(PLAIN, secure=True)
both_ways = pytest.mark.parametrize("address", [PLAIN, SECURE], ids=str)


@pytest.fixture(autouse=True)
def export(monkeypatch):
    def export(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    export(**PLAIN_GIT)
    return export


@pytest.fixture
async def proxy(export):
    async with connect_proxy() as proxy:
        export(HTTPS_PROXY=proxy.url(), HTTP_PROXY=proxy.url())
        yield proxy


@asynccontextmanager
async def relay_beyond(proxy, folder, address, access="--open"):
    """Yield the relay's address, with a pin if it has TLS."""
    flags = ["--host=127.0.0.2", "--port=0", f"--data-dir={folder}", f"--public-url={address}"]
    flags += [access] if address.secure else [access, "--no-tls"]
    ready = r"wss?://127\.0\.0\.2:(\d+)"
    async with started("buzz-relay", *flags, ready=ready, env=os.environ) as (_, line):
        proxy.target = ("127.0.0.2", int(line[1]))
        yield address.pinned(Tls.of(folder).pin) if address.secure else address


async def errors_of(address, kind=Unreachable):
    """Return what HTTP and the socket each say."""
    with pytest.raises(kind) as by_http:
        async with HttpClient(address, person()) as http:
            await http.info()
    with pytest.raises(kind) as by_socket:
        await Connection.open(address, person()).__aenter__()
    return str(by_http.value), str(by_socket.value)


@both_ways
async def test_an_invite_the_socket_files_and_the_doctor(address, proxy, tmp_path, home, caplog):
    caplog.set_level(logging.DEBUG)
    owner, guest, file = person(), person(), tmp_path / "notes.bin"
    file.write_bytes(b"data" + bytes(range(256)) * 4000)
    async with relay_beyond(proxy, tmp_path / "relay", address, f"--owner={owner.key}") as relay:
        flags = (f"--data-dir={tmp_path}/relay", f"--url={address}")
        link = (await run("buzz-relay", "invites", "create", *flags)).out.strip()
        assert await join_relay(link, guest, home) == relay
        async with HttpClient(relay, guest) as http, Connection.open(relay, guest):
            sent = await transfers.upload(http, file)
            saved = await transfers.save(http, sent, tmp_path / "saved", lambda _: None)
        assert saved.read_bytes() == file.read_bytes()
        doctor = await run("buzz-tui", "--doctor", **variables_for(guest, relay))
    assert f"admits you, through the proxy http://127.0.0.1:{proxy.port}." in doctor.out
    assert "CONNECT relay.test:3000" in proxy.requests
    assert "s3cret" not in caplog.text + doctor.out + doctor.err


@both_ways
async def test_git_goes_through_it_and_a_clone_keeps_no_password(address, proxy, tmp_path):
    ada, key, clone = person(), tmp_path / "ada.key", tmp_path / "app"
    key.write_text(ada.keys.nsec)
    async with relay_beyond(proxy, tmp_path / "relay", address) as relay:

        async def buzz(*arguments):
            flags = (f"--relay={relay.link}", f"--private-key-file={key}")
            return (await run("buzz", *flags, *arguments)).json

        await buzz("channels", "create", "--name=code", "--type=stream", "--visibility=open")
        await buzz("repos", "create", "--id=app", "--channel=code")
        await buzz("repos", "clone", "app", clone)
        (clone / "a.txt").write_text("one")
        await git(clone, "add", "--all")
        await git(clone, "commit", "-m", "Start")
        pushed = await git(clone, "push", "origin", "HEAD:main", http_proxy=proxy.url())
        assert pushed.code == 0, pushed.err
        head = (await git(clone, "rev-parse", "HEAD")).out.strip()
        async with HttpClient(relay, ada) as http:
            mirror = review._Mirror(RepoName(ada.key, "app"), http, tmp_path)
            changes = await mirror.changes(Tip(head, [], None), None)
    assert [file.path for file in changes.files] == ["a.txt"]
    assert "s3cret" not in (clone / ".git/config").read_text()


@pytest.mark.e2e
async def test_an_agent_answers_from_its_sandbox_which_never_sees_the_password(proxy, tmp_path):
    async with running_relay(tmp_path / "relay", public=[PLAIN]) as relay:
        proxy.target = (relay.address.host, relay.address.port)
        agent = await SandboxedAgent.in_a_home(relay, tmp_path)
        agent.variables |= {"HTTP_PROXY": proxy.url()}
        async with agent.running(at=PLAIN):
            inside = await agent.runs("buzz channels list; env")
    assert agent.channel.id in inside and "HTTPS_PROXY=http://127.0.0.1:" in inside
    assert "s3cret" not in inside
    assert {"CONNECT relay.test:3000", "POST http://relay.test:3000/query"} <= set(proxy.requests)


async def test_a_pin_holds_inside_the_tunnel(proxy, tmp_path):
    async with relay_beyond(proxy, tmp_path, SECURE) as relay:
        for address in (relay.pinned("A" * 43), SECURE):
            for error in await errors_of(address, Untrusted):
                assert "nothing was sent" in error and f"127.0.0.1:{proxy.port} opens TLS" in error


async def test_loopback_never_goes_through_it(proxy, relay, tmp_path, export):
    project = await project_on(relay, tmp_path / "app")
    export(http_proxy=proxy.url(), ALL_PROXY=proxy.url())
    ada = project.owner.identity
    async with Connection.open(relay.address, ada):
        clone = ("repos", "clone", "app", tmp_path / "clone")
        assert (await run("buzz", *clone, **variables_for(ada, relay.address))).code == 0
        fetched = await git(tmp_path / "clone", "fetch", **variables_for(ada, relay.address))
    assert (fetched.code, proxy.requests) == (0, [])


async def test_netrc_is_not_read(proxy, tmp_path, export):
    (netrc := tmp_path / ".netrc").write_text(f"default login ada password {PASSWORD[:-1]}\n")
    export(HOME=str(tmp_path), NETRC=str(netrc))
    async with relay_beyond(proxy, tmp_path / "relay", PLAIN), HttpClient(PLAIN, person()) as http:
        assert await http.post("/query", b'[{"kinds": [0]}]', list) == []
        export(HTTP_PROXY=f"127.0.0.1:{proxy.port}")
        assert all("wants a password" in error for error in await errors_of(PLAIN))


@both_ways
@pytest.mark.parametrize(
    ("status", "words"),
    [
        (407, "refused the user name and password. Set HTTP"),
        (403, "allow that host and port 3000, or add relay.test to NO_PROXY"),
        (502, "cannot reach the relay"),
    ],
)
async def test_a_refusal_names_the_proxy_and_the_remedy(address, status, words, proxy):
    proxy.refuse(status)
    for error in await errors_of(address):
        assert f"proxy http://127.0.0.1:{proxy.port} " in error and words in error
        assert "s3cret" not in error


async def test_something_that_is_no_proxy_is_named(proxy):
    proxy.refusal = b"SSH-2.0-OpenSSH\r\n\r\n"
    for error in await errors_of(SECURE):
        assert f"through the proxy http://127.0.0.1:{proxy.port}" in error


@both_ways
async def test_a_proxy_that_is_down_is_named_by_git_too(address, export):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        variable = "HTTPS_PROXY" if address.secure else "HTTP_PROXY"
        export(**{variable: f"http://ada:s3cret@{place}"})
        with pytest.raises(our_git.GitFailed) as by_git:
            await our_git.output_of("ls-remote", f"{address.http}/git/app.git", limit=100)
        for error in (*await errors_of(address), str(by_git.value)):
            assert f"through the proxy http://{place}: " in error and f"Check {variable}" in error
            assert "s3cret" not in error


@pytest.mark.parametrize(
    "url",
    [
        "socks5://ada:s3cret@127.0.0.1:1",
        "https://ada:s3cret@127.0.0.1:1",
        "http://ada:s3cret/x@127.0.0.1:1",
        "http://s3cret:12#x@127.0.0.1:1",
        "http://ada:s3cret@[::1",
        "http://ada:s3cret@",
    ],
)
def test_a_proxy_that_cannot_be_used_is_not_repeated(url, export):
    export(https_proxy=url)
    with pytest.raises(Unreachable, match="proxy in https_proxy cannot be used") as error:
        proxy_for(SECURE)
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize(
    ("variables", "address", "chosen"),
    [
        ({"HTTPS_PROXY": "http://a:1", "https_proxy": "b:2"}, SECURE, "http://b:2"),
        ({"HTTPS_PROXY": "http://a:1"}, PLAIN, "None"),
        ({"HTTP_PROXY": "http://a/", "ALL_PROXY": "http://b:2"}, PLAIN, "http://a:80"),
        ({"HTTP_PROXY": "http://a:1", "all_proxy": "http://[fd::1]:2"}, SECURE, "http://[fd::1]:2"),
        ({"HTTPS_PROXY": ""}, SECURE, "None"),
    ],
)
def test_which_variable_holds(variables, address, chosen, export):
    export(**variables)
    assert str(proxy_for(address)) == chosen


@pytest.mark.parametrize("variable", ["NO_PROXY", "no_proxy"])
@pytest.mark.parametrize(
    ("listed", "host", "is_direct"),
    [
        *(("", host, True) for host in ("localhost", "a.localhost", "127.0.0.2", "[::1]")),
        *((each, "relay.test", True) for each in ("*", "a, RELAY.test", ".test", "*.test")),
        ("relay.test:443", "relay.test", True),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("fd00::1", "[fd00::1]", True),
        *((each, "relay.test", False) for each in ("", "lay.test", "relay.test:80", ",")),
        ("10.0.0.0/8", "11.1.2.3", False),
    ],
)
def test_what_is_reached_directly(variable, listed, host, is_direct, export):
    export(HTTPS_PROXY="http://127.0.0.1:1", **{variable: listed})
    address = RelayAddress.parse(f"wss://{host}")
    assert (proxy_for(address) is None) == is_direct
    settings = dict([*our_git.pin_settings(address), *our_git.proxy_settings(address)])
    assert (settings[f"http.{address.http}.proxy"] == "") == is_direct
