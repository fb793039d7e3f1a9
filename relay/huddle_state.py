"""What the relay keeps of a huddle: where it belongs, and who is in it. It keeps no audio."""

import msgspec

from buzz_core.protocol.chat.huddle_audio import PeerEntry

_INDEXES = 255


class HuddlePeer(msgspec.Struct, frozen=True):
    """One socket in a huddle. A key may have several."""

    entry: PeerEntry
    process: str
    """The relay process that holds the socket."""
    seen: float
    """When that process last said so."""


class Huddle(msgspec.Struct, frozen=True):
    room: str
    parent: str
    creator: str
    generation: str
    """Names this run of the room, for Buzz's apps."""
    peers: dict[str, HuddlePeer] = {}
    """By admission id."""
    version: int = 0
    """Of the audio frames. The first peer fixes it."""
    revision: int = 0
    """Counts the changes to `peers`."""
    turn: int = 0
    """Counts the indexes that were given out or passed over."""
    ends_at: float = 0
    """Set while nobody is in it."""
    ended: bool = False

    def next_entry(self, key: str) -> tuple[PeerEntry, int]:
        """Return a newcomer's entry, and the next turn. Indexes rotate."""
        taken, turn = {peer.entry.peer_index for peer in self.peers.values()}, self.turn
        while turn % _INDEXES in taken:
            turn += 1
        epoch, index = divmod(turn, _INDEXES)
        return PeerEntry(key, index, epoch % 256), turn + 1
