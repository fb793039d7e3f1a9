"""A name is the same name however its accents and spaces are encoded."""

from itertools import product

import pytest

from buzz_core.protocol.people import mentions, profiles
from buzz_core.protocol.people.profiles import Profile
from buzz_tui.widgets.text.markdown import Markdown
from tests.support.waiting import until

FORMS = [
    ("Jos\xe9", "Jose\u0301", "JOSE\u0301"),
    ("Ada L", "Ada\xa0L", "Ada\u202fL", "Ada\u3000L"),
    ("Vi\u1ec7t", "Vi\xea\u0323t", "Vie\u0323\u0302t"),
    ("\uae40", "\u1100\u1175\u11b7"),
    ("\u0130pek", "I\u0307pek"),
]


@pytest.mark.parametrize(("name", "typed"), [x for same in FORMS for x in product(same, same)])
def test_each_form_tags_and_highlights_each_other(name, typed):
    members, text = [Profile("key", name)], f"e\u0301 @{typed}, hi"
    assert mentions.resolve(text, members) == ["key"]
    (line,) = Markdown(text, members).lines(40)
    assert [line.plain[x.start : x.end] for x in line.spans if x.style.bold] == [f"@{typed}"]


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("Jose", "Jose\u0301"),
        ("Jose", "Jos\xe9"),
        ("Jos\xe9", "Jose"),
        ("\uae30", "\u1100\u1175\u11b7"),
        ("Ada L", "Ada\nL"),
    ],
)
def test_another_name_is_not_tagged(name, typed):
    assert mentions.resolve(f"@{typed}", [Profile("key", name)]) == []


@pytest.mark.parametrize(
    ("name", "typed"), [("Jos\xe9 Luis", "Jose\u0301\xa0L"), ("Jose\u0301\xa0Luis", "Jos\xe9 L")]
)
async def test_either_form_is_completed_and_notifies(in_general, bo, name, typed):
    await bo.client.publish(profiles.describe(name, previous=bo.state.people.records[bo.me]))
    async with in_general() as ada:
        await until(lambda: ada.workspace.state.people[bo.me].name.endswith("Luis"))
        await ada.paste(f"@{typed}")
        await ada.sees(f"@{name[:3]}", "Luis")
        await until(lambda: ada.app.focused.suggestions.current)
        await ada.press("tab")
        await ada.paste(f"hi @{typed}")
        await ada.say("uis!")
        (post,) = await until(lambda: [x for x in bo.general.timeline() if hasattr(x, "message")])
        assert len([*mentions.find(post.message.text, bo.state.members_of(bo.general))]) == 2
        assert bo.me in post.message.mentions
