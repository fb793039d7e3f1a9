"""What a sandbox sends its signer, in its owner's turn and in a guest's.

An input's first line is a route, `push` or `frame`, and the rest is the body.
"""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import msgspec
from aiohttp import WSMessage, WSMsgType

from buzz_agents.harness.guests import Guests
from buzz_agents.harness.signer.checked_signer import CheckedSigner
from buzz_agents.harness.signer.live_socket import _LiveSocket
from buzz_agents.harness.signer.own_routes import OwnRoutes
from buzz_agents.harness.signer.push import PushHead
from buzz_agents.harness.signer.relay_routes import RelayRoutes
from buzz_agents.harness.state.term import LeaseTerm
from buzz_core.client import signer_link
from buzz_core.client.identity import Identity
from buzz_core.client.transport.http import PublishReceipt, StreamedResponse
from buzz_core.errors import BuzzError
from buzz_core.nostr import Filter, Keys, Template
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members

_LOOP = asyncio.new_event_loop()
# Fixed keys and dates, so that a saved input fails again.
_AGENT, _GUEST = Keys.parse("1" * 64), Keys.parse("2" * 64)
_ROOM = "11111111-1111-4111-8111-111111111111"
_ROLES = {_AGENT.public: members.Role.ADMIN, _GUEST.public: members.Role.MEMBER}
_REPO = f"{Kind.REPO:d}:{_AGENT.public}:app"
_STORED = [
    msgspec.structs.replace(each, created_at=1).sign(_AGENT)
    for each in (
        Template(Kind.ISSUE, "Slow", (("a", _REPO), ("subject", "Slow"))),
        Template(9, "hi", (("h", _ROOM),)),
        Template(Kind.REPO, "", (("d", "app"), ("buzz-channel", _ROOM))),
        Channel(_ROOM, "general").record(),
        *members.records(_ROOM, _ROLES),
    )
]


@asynccontextmanager
async def _relay(
    _: str, path: str, __: object, body: bytes = b""
) -> AsyncIterator[StreamedResponse]:
    """Takes the place of `HttpClient.stream`, by which every request leaves."""

    async def chunks() -> AsyncIterator[bytes]:
        if path == "/query":
            filters = [Filter.from_wire(each) for each in msgspec.json.decode(body)]
            yield msgspec.json.encode([x for x in _STORED if any(y.matches(x) for y in filters)])
        else:
            yield msgspec.json.encode(PublishReceipt("", accepted=True))

    yield StreamedResponse(200, "application/json", chunks())


async def _accept(*_: object) -> str:
    return ""


def _signer(guests: Guests) -> CheckedSigner:
    term = LeaseTerm(math.inf, "here", None, is_at_launch=True)
    relay = RelayAddress("relay.example", 443)
    signer = CheckedSigner(relay, Identity(_AGENT), term, guests, True, lambda post: post, ())
    signer.http.stream = _relay
    return signer


def _seed(route: str, body: object) -> bytes:
    return route.encode() + b"\n" + msgspec.json.encode(body)


def _to_sign(kind: int, *tags: tuple[str, ...], content: str = "") -> bytes:
    template = Template(kind, content, (("h", _ROOM), *tags), 1)
    return _seed(signer_link.SIGN_PATH, signer_link.SignRequest(template, attested=True))


_MEMORY = {"agent": _AGENT.public, "owner": _GUEST.public, "slug": "mem/a", "text": "b"}
_WORKFLOW = """name: A
trigger: {on: message_posted, filter: 'str_len(trigger_text) > 2 ^ 3'}
steps: [{id: a, action: call_webhook, url: 'https://example.org/{{trigger.text}}'}]"""
_UPDATE = b"%b %b refs/heads/main\0side-band-64k" % (b"0" * 40, b"a" * 40)
SEEDS = (
    _to_sign(9, ("e", _STORED[1].id, "", "reply"), ("imeta", f"url /media/{'a' * 64}.png")),
    _to_sign(Kind.DELETE, ("e", _STORED[1].id), ("a", _REPO)),
    _to_sign(Kind.WORKFLOW, ("d", _ROOM), content=_WORKFLOW),
    _to_sign(Kind.ADD_MEMBER, ("p", _GUEST.public), ("role", "admin")),
    _to_sign(Kind.CREATE_CHANNEL, ("name", "a"), ("visibility", "open"), ("ttl", "60")),
    _to_sign(Kind.EDIT_CHANNEL, ("archived", "true"), ("ttl", "60")),
    _to_sign(Kind.OPEN_DM, ("p", _GUEST.public)),
    _to_sign(Kind.JOB_REQUEST, ("guests", f"{_GUEST.public}@{_ROOM}")),
    _to_sign(Kind.REPO, ("d", "app"), ("maintainers", _GUEST.public)),
    _to_sign(Kind.PULL_UPDATE, ("a", _REPO), ("E", _STORED[0].id), ("e", _STORED[0].id)),
    _seed(signer_link.MEMORY_ADDRESS_PATH, _MEMORY),
    _seed(signer_link.MEMORY_ENCRYPT_PATH, _MEMORY),
    _seed(signer_link.MEMORY_DECRYPT_PATH, _MEMORY | {"event": _STORED[1]}),
    _seed(signer_link.DRAFT_PATH, {"channelId": _ROOM, "agentName": "Scout", "model": "a"}),
    _seed(signer_link.ACCESS_PATH, {"kind": "host", "target": "example.org", "why": "docs"}),
    _seed("/events", _STORED[1]),
    _seed("/query", [{"kinds": [9, 7], "#h": [_ROOM], "limit": 5}, {"search": "hi", "page": 2}]),
    _seed("/query", [{"top_level": True, "depth_limit": 2, "feed_types": ["mentions"]}]),
    _seed("frame", ["EVENT", _STORED[1]]),
    _seed("frame", ["REQ", "a", {"kinds": [9], "since": 1}, {"ids": [_STORED[1].id]}]),
    _seed("frame", ["CLOSE", "a"]),
    b"push\n0035shallow %b\n%04x%b0000PACK" % (b"a" * 40, len(_UPDATE) + 4, _UPDATE),
)


async def _send(signer: CheckedSigner, route: str, body: bytes) -> None:
    async def read() -> bytes:
        return body

    async def frames() -> AsyncIterator[WSMessage]:
        yield WSMessage(WSMsgType.TEXT, body.decode(errors="replace"), None)

    if route == "push":
        stream = asyncio.StreamReader()
        stream.feed_data(body)
        stream.feed_eof()
        (await PushHead.read(stream)).refusal("Not now.")
    elif route == "frame":
        connection = SimpleNamespace(publish=_accept, subscribe=_accept)
        await _LiveSocket(frames(), connection, signer)._read()
    else:
        # With no owner, a draft is checked and not sent.
        for each in (
            *RelayRoutes(signer).routes(),
            *OwnRoutes(signer, None, _accept, lambda: None).routes(),
        ):
            if (each.method, each.path) == ("POST", route):
                await each.handler(SimpleNamespace(read=read))


def check(data: bytes) -> None:
    route, _, body = data.partition(b"\n")
    for guests in (Guests(), Guests((_GUEST.public,))):
        with suppress(BuzzError):
            _LOOP.run_until_complete(_send(_signer(guests), route.decode(errors="replace"), body))
