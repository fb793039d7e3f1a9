"""Repositories, issues, patches and pull requests."""

from buzz_core.protocol.git.repos import RepoLink
from buzz_tui.screens.code.repositories import RepositoryList
from buzz_tui.screens.code.ticket import TicketScreen
from buzz_tui.screens.code.tickets import TicketList
from buzz_tui.screens.room.parts import Room


def code(room: Room, _: str) -> None:
    room.app.push_screen(RepositoryList(room))


def follow(room: Room, link: RepoLink) -> None:
    is_ticket = link.kind != "repo"
    room.app.push_screen(
        TicketScreen(room, link.event) if is_ticket else TicketList(room, link.repo)
    )
