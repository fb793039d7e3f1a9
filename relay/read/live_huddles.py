"""Which huddles have peers now. It is answered from memory, and never stored."""

from collections.abc import Sequence

from buzz_core.nostr import Filter, Keys
from buzz_core.protocol import tags
from buzz_core.protocol.chat import huddles
from relay.huddle_state import Huddle
from relay.read import visibility
from relay.state import Directory, Principal


def answer(
    reader: Principal, filters: Sequence[Filter], directory: Directory, keys: Keys
) -> list[bytes]:
    return [
        huddles.liveness(each.parent, each.room, each.generation).sign(keys).to_json()
        for each in directory.huddles.values()
        if each.peers
        and any(_is_wanted(each, wanted) for wanted in filters)
        and visibility.can_read(reader, each.parent, directory)
    ]


def _is_wanted(huddle: Huddle, wanted: Filter) -> bool:
    is_named = huddle.room in wanted.tags.get("d", [huddle.room])
    return is_named and huddle.parent in (tags.channels_wanted(wanted) or ())
