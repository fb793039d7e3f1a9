"""Our HTTP client, against servers that answer with exact bytes."""

import asyncio
import gzip
from contextlib import asynccontextmanager, suppress

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from buzz_core.client.api.queries import Queries
from buzz_core.client.transport.failures import ResponseLost
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import Refused, Unreachable
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.chat import messages
from buzz_core.protocol.people import profiles
from tests.support.programs import unused_port
from tests.support.relay import person

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"


def packed(data):
    body = gzip.compress(data)
    return OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)


@asynccontextmanager
async def answering(*answers):
    """Yield a client, and each request's head by connection. After its answers it hangs up."""
    connections = []

    async def serve(reader, writer):
        connections.append(heads := [])
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            for answer in answers:
                heads.append(await reader.readuntil(b"\r\n\r\n"))
                writer.write(answer)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        address = RelayAddress("127.0.0.1", server.sockets[0].getsockname()[1])
        async with HttpClient(address, person()) as http:
            yield http, connections


async def fetch(http, method="GET", path="/", headers=None, body=None):
    async with http.stream(method, path, headers or {}, body) as (status, _, chunks):
        return status, b"".join([each async for each in chunks])


async def pieces(*chunks):
    for chunk in chunks:
        yield chunk


@pytest.mark.parametrize(
    "answer",
    [
        HELLO,
        CHUNKED + b"2\r\nhe\r\n3\r\nllo\r\n0\r\nTrailer: x\r\n\r\n",
        b"HTTP/1.0 200 OK\r\n\r\nhello",
        b"HTTP/1.1 103 Early Hints\r\nContent-Encoding: gzip\r\n\r\n" + HELLO,
        packed(b"hello"),
    ],
    ids=["sized", "chunked", "until closed", "after a hint", "gzip"],
)
async def test_each_way_to_send_a_body_is_read(answer):
    async with answering(answer) as (http, _):
        assert [await fetch(http), await fetch(http)] == [(200, b"hello")] * 2


@pytest.mark.parametrize(
    ("answer", "error", "words"),
    [
        (b"", ResponseLost, "connection was lost"),
        (HELLO[:-1], ResponseLost, "connection was lost"),
        (CHUNKED + b"2\r\nhe\r\n", ResponseLost, "connection was lost"),
        (CHUNKED + b"zz\r\n", ResponseLost, "connection was lost"),
        (OK + b"Content-Encoding: gzip\r\n\r\nhello", ResponseLost, "connection was lost"),
        (b"SSH-2.0-OpenSSH\r\n", Unreachable, "not as a Buzz relay"),
        (OK + b"Long: " + b"x" * 2**20, Unreachable, "not as a Buzz relay"),
    ],
    ids=["none", "short", "no last chunk", "bad chunk", "bad gzip", "ssh", "endless head"],
)
async def test_half_an_answer_never_passes_for_the_whole(answer, error, words):
    async with answering(answer) as (http, _):
        with pytest.raises(Unreachable, match=words) as raised:
            await fetch(http)
    assert raised.type is error


async def test_a_connection_is_kept_and_only_a_get_is_repeated_if_it_has_closed():
    async with answering(HELLO, HELLO, b"") as (http, connections):
        assert [await fetch(http) for _ in range(4)] == [(200, b"hello")] * 4
        with pytest.raises(ResponseLost):
            await fetch(http, "POST", body=b"")
    assert [len(heads) for heads in connections] == [3, 3]


async def test_one_requests_answer_is_never_given_to_the_next():
    async with answering(HELLO[:-2], b"lo" + HELLO) as (http, connections):
        for _ in range(2):
            async with http.stream("GET", "/", {}) as answer:
                assert await anext(answer.chunks) == b"hel"
    assert len(connections) == 2
    async with answering(HELLO + HELLO.replace(b"hello", b"stale"), b"") as (http, connections):
        assert [await fetch(http), await fetch(http)] == [(200, b"hello")] * 2


async def test_a_downloads_limit_holds_for_what_gzip_unpacks():
    taken = []
    async with answering(packed(b"{}"), packed(bytes(2**24))) as (http, _):
        with pytest.raises(Refused, match="larger than"):
            await http.download("/media/x", "0" * 64, 2**20, taken.append)
    assert sum(map(len, taken)) <= 2**20


async def test_a_request_cannot_be_made_to_hold_another():
    async with answering(HELLO) as (http, connections):
        await fetch(http, path="/a b\r\nHost: x?q=%20é")
        with pytest.raises(ValueError, match="line break"):
            await fetch(http, headers={"Git-Protocol": "x\r\nHost: x"})
    assert connections[0][0].startswith(b"GET /a%20b%0D%0AHost:%20x?q=%20%C3%A9 HTTP/1.1\r\n")


async def test_a_streamed_body_is_as_long_as_it_says():
    async def echo(request):
        return web.Response(body=await request.content.read())

    large, five = bytes(2**22), {"Content-Length": "5"}
    async with (
        RawTestServer(echo) as server,
        HttpClient(RelayAddress("127.0.0.1", server.port), person()) as http,
    ):
        assert await fetch(http, "PUT", body=pieces(b"a", b"", large)) == (200, b"a" + large)
        assert await fetch(http, "PUT", "/", five, pieces(b"hel", b"lo!", b"!")) == (200, b"hello")
        with pytest.raises(ResponseLost):
            await fetch(http, "PUT", "/", five, pieces(b"hel"))


async def test_a_refusal_is_heard_before_the_upload_ends():
    async def endless():
        yield b"start"
        await asyncio.Event().wait()

    async with answering(HELLO.replace(b"200", b"413"), b"") as (http, _):
        assert await fetch(http, "PUT", body=endless()) == (413, b"hello")


async def test_a_name_with_several_addresses_says_why_none_answered():
    async with HttpClient(RelayAddress("localhost", unused_port()), person()) as http:
        with pytest.raises(Unreachable, match="connection refused") as raised:
            await http.info()
    assert raised.type is Unreachable


async def test_a_reply_with_a_mention_in_a_named_channel_takes_six_requests(relay, monkeypatch):
    def counted(self, method, path, *rest):
        paths.append(path)
        return stream(self, method, path, *rest)

    ada, paths, stream = await relay.peer(), [], HttpClient.stream
    await ada.publish(profiles.describe("Ada"))
    root = await ada.publish(messages.post(await ada.create("lab"), "hello"))
    queries = Queries(await relay.http_client(ada.identity))
    monkeypatch.setattr(HttpClient, "stream", counted)
    receipt, _ = await queries.send("lab", "Done, @Ada", reply_to=root.id)
    assert receipt.accepted and paths == ["/query"] * 5 + ["/events"]
