import time

from buzz_core.protocol.chat.presence import LIFETIME_SECONDS, PresenceStatus
from relay.read.presence import Presence

AWAY = {"ada": (PresenceStatus.AWAY, LIFETIME_SECONDS)}


def test_an_older_status_that_arrives_later_does_not_win():
    presence, earlier = Presence(), time.time() - 1
    presence.announce("ada", PresenceStatus.ONLINE)
    presence.update(AWAY, {"ada": earlier}, "other")
    assert presence.of(["ada"]) == {"ada": PresenceStatus.ONLINE}


def test_a_new_status_wins_over_one_from_a_fast_clock():
    presence = Presence()
    presence.update(AWAY, {"ada": time.time() + 30}, "other")
    presence.announce("ada", PresenceStatus.ONLINE)
    assert presence.of(["ada"]) == {"ada": PresenceStatus.ONLINE}
