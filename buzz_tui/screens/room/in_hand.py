"""What agents are doing about the messages in front of me."""

from collections.abc import Iterator

from buzz_core.client.state.entries import Post
from buzz_core.client.state.progress import AgentProgress, ProgressState, progress_of
from buzz_tui.screens.room.view import RoomView

_LOOK_BACK = 50


def progress_in_view(room: RoomView) -> Iterator[tuple[Post, AgentProgress]]:
    """The selected message comes first, and then the latest."""
    pane, here = room.front, room.conversation
    if here is None:
        return
    root = pane.place.thread_root if pane.place else None
    entries = here.thread(root) if root else here.timeline()
    recent = (entries[index] for index in range(len(entries))[::-1][:_LOOK_BACK])
    for post in (room.selected, *recent):
        if isinstance(post, Post):
            yield from ((post, each) for each in progress_of(room.workspace.state, here, post))


def turns_in_view(room: RoomView) -> dict[str, str | None]:
    """Return the agents that are at work, each with its thread. A selection narrows it to one."""
    people, shown = room.workspace.state.people, room.thread.place
    # From the channel, only its typing shows that an agent is at work on a reply.
    typing = {} if shown else room.here.typing()
    turns = [(key, root) for key, root in typing.items() if people[key].owner] + [
        (progress.agent, post.message.root)
        for post, progress in progress_in_view(room)
        if progress.state in (ProgressState.WORKING, ProgressState.ASKING)
    ]
    thread = room.thread_in_front
    return {key: root for key, root in turns if thread in (None, root) or not room.selected}
