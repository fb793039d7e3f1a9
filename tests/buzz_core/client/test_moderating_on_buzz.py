"""Where moderation on Block's relay differs from ours."""

import pytest
from aiohttp import web

from buzz_core.client.api.moderation import ModerationApi
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import Refused
from buzz_core.protocol.chat import channels, messages
from buzz_core.protocol.chat.channels import Channel, Visibility
from buzz_core.protocol.people import members, profiles
from tests.support.buzz_imitation import imitated_buzz
from tests.support.relay import person

ADA, BO, ROOM = person(), person(), channels.new_id()


def test_a_dm_of_notices_is_with_the_relay_though_its_record_omits_the_relay():
    relay, state = person(), RelayState(ADA)
    dm = Channel(ROOM, "DM", "dm", Visibility.PRIVATE, participants=(ADA.key,))
    state.apply(relay.sign(dm.record()))
    state.apply(relay.sign(profiles.describe("Moderation")))
    assert state.title_of(state.dm_with([relay.key])) == "Moderation"


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (messages.moderate(ROOM, "a" * 64), "invalid: must be event author or channel owner/admin"),
        (members.remove(ROOM, BO.key), "invalid: actor not authorized"),
    ],
    ids=["delete", "remove"],
)
async def test_its_admin_is_told_that_a_channel_is_left_to_its_own_admins(
    tmp_path, monkeypatch, command, reason
):
    def refuse(request, body):
        return web.json_response({"error": reason}, status=400)

    async with imitated_buzz(tmp_path, ADA.key) as buzz, HttpClient(buzz.address, ADA) as http:
        monkeypatch.setattr(buzz, "_own_answer", refuse)
        with pytest.raises(Refused, match="only the channel's own owner and admins"):
            await ModerationApi(http).in_channel(command)
