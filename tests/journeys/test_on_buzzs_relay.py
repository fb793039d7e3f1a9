"""What differs on Block's relay. These run on our imitation, or on BUZZ_TEST_RELAY_URL."""

import io
import json
import time
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from PIL import Image, ImageCms, PngImagePlugin

from buzz_core.bot import Bot
from buzz_core.client.api import transfers
from buzz_core.errors import Unsupported
from buzz_core.nostr import Filter, Template
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people.members import Role
from buzz_tui.screens.workflows.examples import EXAMPLES
from tests.support.agent import Scout
from tests.support.buzz_imitation import Quota, imitated_buzz
from tests.support.git import project_on
from tests.support.programs import run, variables_for
from tests.support.relay import clients_of, person
from tests.support.waiting import until
from tests.support.window import window

pytestmark = pytest.mark.e2e

RELEASE = next(iter(EXAMPLES.values()))


@pytest.fixture
def start_relay(tmp_path):
    @asynccontextmanager
    async def start():
        async with imitated_buzz(tmp_path / "relay") as buzz, clients_of(buzz.address) as relay:
            buzz.frames = buzz.events = buzz.requests = Quota(10**6, 1)
            yield relay

    return start


def pictures():
    profile = {"icc_profile": ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()}
    (text := PngImagePlugin.PngInfo()).add_text("Software", "a screenshot tool")
    film = {"save_all": True, "append_images": [Image.new("RGB", (8, 4), "blue")]}
    yield "screenshot.png", profile | {"dpi": (144, 144), "pnginfo": text}, b""
    yield "photo.jpg", profile, b""
    yield "motion.jpg", {}, b"a phone's video follows the picture"
    yield "web.webp", profile, b""
    yield "film.png", profile | film, b""
    yield "film.gif", film | {"comment": "made with"}, b""


async def test_pictures_as_people_save_them_are_stored(relay, tmp_path):
    http = await relay.http_client(person())
    for name, options, tail in pictures():
        Image.new("RGB", (8, 4), "red").save(path := tmp_path / name, **options)
        path.write_bytes(path.read_bytes() + tail)
        file = await transfers.upload(http, path)
        got = Image.open(io.BytesIO(await transfers.preview(http, file)))
        assert got.convert("RGB").getpixel((4, 2)) == pytest.approx((255, 0, 0), abs=4), name
        assert getattr(got, "n_frames", 1) == 1 + name.startswith("film")
        assert not {"icc_profile", "Software", "comment"} & set(got.info)


async def test_an_old_git_is_told_that_it_cannot_sign_in(relay):
    me = person()
    asked = f"protocol=http\nhost={relay.address.authority}\npath=git/{me.key}/app\n\n"
    helper = ("buzz", "repos", "credential", "get")
    done = await run(*helper, stdin=asked.encode(), **variables_for(me, relay.address))
    assert done.out == "quit=1\n" and "needs git 2.46 or later" in done.err


async def test_what_it_cannot_do_is_said_on_standard_error(relay, tmp_path):
    ada = await relay.peer()
    project = await project_on(relay, tmp_path / "app", ada)

    def buzz(line, stdin="", who=ada):
        variables = variables_for(who.identity, relay.address)
        return run("buzz", *line.split(), stdin=stdin.encode(), **variables)

    saved = await buzz("workflows create --channel code --yaml -", RELEASE)
    assert saved.code == 0 and "Line 6: this relay shows no request for approval" in saved.err
    it = f"--workflow {json.loads(saved.out)['workflow_id']}"
    for line, words in {
        f"workflows runs {it}": "does not publish its workflows' runs",
        f"workflows secrets list {it}": "keeps no secrets",
        "repos kept list --id app": "does not keep overwritten",
        "repos protect set --id app --ref refs/heads/main --require-approvals 1": "does not",
    }.items():
        assert words in (await buzz(line)).complaint

    link = (await buzz("issues create --repo-id app --title Broken --content It")).json["link"]
    closing, bo = f"issues status --issue {link} --status closed", await relay.peer()
    await project.add(bo)
    assert "its author or a maintainer" in (await buzz(closing, who=bo)).complaint
    assert (await buzz(closing)).json["accepted"]


async def test_the_editor_says_that_a_step_for_approval_stops_a_run(relay, home):
    async with window(home, (80, 24), relay=relay.address.websocket, name="Ada") as ada:
        await ada.sees("# general")
        await until(lambda: ada.panes.is_ready and ada.panes.current.is_current)
        await ada.say("/workflows")
        await ada.sees("No workflow yet")
        await ada.press("n")
        await ada.sees("A release that waits")
        await ada.press("enter")
        await ada.sees("Line 6: this relay shows no request")


async def test_a_task_for_an_agent_goes_as_a_mention(relay, tmp_path):
    scout = await Scout.enrol(relay, tmp_path / "work")
    as_ada = variables_for(scout.owner.identity, relay.address)
    async with scout.running():
        words = ("jobs", "create", "--channel=lab", "--to=Scout", "--content=hi")
        made = (await run("buzz", *words, **as_ada)).json
        question = await until(lambda: scout.channel.post(made["event_id"]))
        assert await scout.answer_to(question.message) == ["You said: hi"]
    assert made["job"] is None


async def test_a_bot_answers_a_mention(relay, tmp_path):
    ada = await relay.workspace("Ada")
    await ada.load(general := await ada.client.create_or_join("general"))
    async with Bot.connect(relay.address.websocket, tmp_path / "key", name="Echo") as bot:
        await bot.join("general")
        await until(lambda: "Echo" in [each.name for each in ada.state.members_of(general)])
        question = await ada.send(general, "@Echo hi")
        await bot.reply(await anext(bot.mentions()), "Hello")
        (answer,) = await until(lambda: general.messages_after(question, bot.key))
    assert (answer.text, answer.root) == ("Hello", question.id)


async def test_a_record_is_found_under_more_newer_ones_than_a_query_looks_at(relay):
    ada, now = await relay.peer(), int(time.time())

    def record(number, label):
        return Template(Kind.APP_DATA, "", (("d", f"{number}"), ("t", label)), now - number // 9)

    labels = dict.fromkeys((30, 899, 1100, 2000), "rare")
    for number in range(2001):
        await ada.publish(record(number, labels.get(number, "common")))
    http, rare = await relay.http_client(ada.identity), {"t": ["rare"]}
    wanted = Filter(kinds=[Kind.APP_DATA], authors=[ada.key], tags=rare)
    for found, count in (
        (await http.query(replace(wanted, limit=1)), 1),
        (await http.query(wanted), 4),
        (await http.query_all(wanted), 4),
    ):
        assert [int(event.value("d")) for event in found] == [*labels][:count]


async def test_a_channel_does_not_seem_read_only_to_joiners_when_it_is_not(relay):
    ada = await relay.workspace("Ada")
    news = await ada.client.create_channel("news", private=False)
    with pytest.raises(Unsupported, match="lets everyone who joins write"):
        await ada.client.update_channel(news, ChannelChanges(name="notices", join_role=Role.GUEST))
    assert news.channel.name == "news"
