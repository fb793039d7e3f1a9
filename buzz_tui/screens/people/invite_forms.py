"""Let other machines reach my workspace, and invite people to it."""

import asyncio

from textual import on
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Label, Static

from buzz_agents.hosting import sharing
from buzz_agents.hosting.own_relay import OwnRelay
from buzz_agents.hosting.sharing import Sharing, SharingMethod
from buzz_core.client.transport.http import HttpClient
from buzz_core.protocol.people.roster import InviteTerms
from buzz_tui.screens.common.form import Form, field, focus_on_error, text_input
from buzz_tui.widgets.common.choice import Choice

_METHODS = {
    SharingMethod.TUNNEL: ("SSH tunnel", "for guests who can log in here"),
    SharingMethod.ADDRESS: ("Network", "for a LAN or VPN; encrypted"),
    SharingMethod.PROXY: ("Public URL", "behind your own TLS proxy"),
    SharingMethod.NOT_SHARED: ("Not shared", "only this machine"),
}
_FIELDS = {
    SharingMethod.TUNNEL: (
        "Login",
        "Each invite comes with the ssh command that opens the tunnel.",
    ),
    SharingMethod.ADDRESS: (
        "Address",
        "It listens on port {port} with TLS. Each invite pins its certificate.",
    ),
    SharingMethod.PROXY: ("URL", "Point the proxy at 127.0.0.1:{port}, with WebSockets on."),
    SharingMethod.NOT_SHARED: ("", "Guests stay members, but cannot reach it."),
}
_LIFETIMES = {3600: "1 hour", 3 * 86400: "3 days", 30 * 86400: "30 days"}
_USES = {1: ("One person", "the link works once"), None: ("Anyone", "who has the link")}


class ShareForm(Form[Sharing]):
    ENTER_VISITS_EVERY_FIELD = True
    AUTO_FOCUS = "Choice"

    def __init__(self, own: OwnRelay, port: int) -> None:
        super().__init__("How will others reach your workspace?", "Save", "enter next  esc cancel")
        self._own, self._port, now = own, port, own.sharing
        self._suggested = {
            SharingMethod.TUNNEL: sharing.ssh_destination(),
            SharingMethod.ADDRESS: next(iter(sharing.network_addresses()), ""),
            now.method: now.where,
        }
        self._method = Choice(_METHODS, now.method if now.is_on else None)
        self._where = text_input("https://chat.example.com")
        self._note = Static(classes="note")

    def fields(self) -> ComposeResult:
        yield field("By", self._method)
        yield field("", self._where, "where")
        yield self._note

    async def submit(self) -> Sharing:
        with focus_on_error(self._where):
            chosen = Sharing.checked(self._method.value, self._where.value)
        await asyncio.to_thread(self._own.start, None, chosen)
        return chosen

    def on_mount(self) -> None:
        self._ask_where()

    @on(Choice.Changed)
    def _ask_where(self) -> None:
        method = self._method.value
        label, note = _FIELDS[method]
        self.query_one("#where").display = bool(label)
        self.query_one("#where Label", Label).update(label)
        self._where.value = self._suggested.get(method, "")
        closed = "\nOnly those you invite get in. It keeps running when you quit." if label else ""
        self._note.update(Content(note.format(port=self._port) + closed))


class InviteForm(Form[str]):
    AUTO_FOCUS = "Choice"

    def __init__(self, http: HttpClient) -> None:
        super().__init__("Invite to this workspace", "Make link")
        self._http = http
        self._uses = Choice(_USES)
        self._lifetime = Choice(_LIFETIMES, 3 * 86400)

    def fields(self) -> ComposeResult:
        yield field("For", self._uses)
        yield field("Lasts", self._lifetime)

    async def submit(self) -> str:
        return await self._http.invite(InviteTerms(self._lifetime.value, self._uses.value))
