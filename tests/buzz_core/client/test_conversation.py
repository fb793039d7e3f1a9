import random

import pytest

from buzz_core.client.state.conversation import Conversation
from buzz_core.protocol.chat import messages, reactions
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.chat.messages import Thread
from tests.support.relay import person

ADA, BO = person(), person()


@pytest.mark.parametrize("seed", range(20))
def test_folding_gives_one_result_in_any_order(seed):
    root = ADA.sign(messages.post("c", "first"))
    twins = [ADA.sign(messages.post("c", "same")) for _ in range(2)]
    reply = BO.sign(messages.post("c", "reply", thread=Thread.under(root.id)))
    loud = BO.sign(messages.post("c", "loud", thread=Thread.under(root.id), broadcast=True))
    nested = ADA.sign(messages.post("c", "nested", thread=Thread.answering(reply)))
    edits = [ADA.sign(messages.edit("c", root.id, text)) for text in ("second", "third", "undone")]
    marks = [who.sign(reactions.react(root.id, emoji)) for who in (ADA, BO) for emoji in "👍🎉"]
    doomed = BO.sign(messages.post("c", "doomed"))
    events = [root, *twins, reply, loud, nested, *edits, *marks, doomed]
    events += [
        ADA.sign(messages.retract(edits[2].id)),
        BO.sign(messages.retract(marks[3].id)),
        ADA.sign(messages.moderate("c", doomed.id)),
        BO.sign(messages.edit("c", root.id, "not the author")),
        BO.sign(messages.retract(root.id)),
    ]
    conversation = Conversation(Channel("c", "c"), ADA.key)
    for event in random.Random(seed).sample(events * 2, 2 * len(events)):
        conversation.apply(event)

    timeline = conversation.timeline()
    assert [post.message.text for post in timeline] == ["third", "same", "same", "loud"]
    assert (timeline[0].reactions, timeline[0].reply_count) == ((("👍", 2), ("🎉", 1)), 3)
    thread = [post.message.text for post in conversation.thread(root.id)]
    assert thread == ["third", "reply", "loud", "nested"]
