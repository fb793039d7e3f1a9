from contextlib import closing

from buzz_core.client.storage.outbox import Outbox, OutboxEntry
from buzz_core.nostr import Keys
from buzz_core.protocol.chat import channels
from buzz_core.protocol.tasks import controls


def test_a_requests_tags_outlast_a_restart(tmp_path):
    tags = tuple(controls.request_tags(model="large", comparison="c1"))
    with closing(Outbox(tmp_path / "outbox.db")) as outbox:
        outbox.add(OutboxEntry(channels.new_id(), None, "add codes", (), 1, tags=tags))
    with closing(Outbox(tmp_path / "outbox.db")) as outbox:
        event = outbox.next_to_send().template().sign(Keys.generate())
    assert (controls.model_in(event), controls.comparison_in(event)) == ("large", "c1")
