"""When a need is sent, and in what words."""

from datetime import datetime

import pytest

from buzz_agents.watcher.notice import notice_for
from buzz_agents.watcher.schedule import Schedule
from buzz_agents.watcher.settings import Destination, Method, NotifySettings, QuietHours
from buzz_agents.watcher.window_use import LastInput, WindowUse
from buzz_core.client.state.needs import Need, NeedKind
from buzz_core.errors import InvalidInput

NOON = datetime(2027, 1, 6, 12).timestamp()
PHONE = Destination(Method.APPRISE, "ntfys://secret-topic")


def need(id_, kind=NeedKind.MENTION, at=0, **fields):
    return Need(id_, kind, "Bo", "mentioned you", "the\x1b plan", "", at, None, **fields)


def sent(arrivals, seconds, last_input=lambda _: LastInput(), to=PHONE, told=None, **settings):
    """Run for some seconds. `arrivals` has each need with the seconds in which it is listed."""
    schedule, log = Schedule(told or {}), {}
    for second in range(seconds):
        needs, now = [x for x, listed in arrivals if second in listed], NOON + second
        schedule.look(needs, now)
        if due := schedule.due(to, needs, NotifySettings(**settings), last_input(now), now):
            schedule.sent(to, due, now)
            log[second] = "".join(each.id for each in due)
    return log


def from_(second):
    return range(second, 10**6)


def test_a_burst_is_joined_and_nothing_is_sent_twice():
    arrivals = [(need(x), from_(at)) for x, at in zip("abcd", (1, 3, 10, 40), strict=True)]
    assert sent(arrivals, 300) == {4: "ab", 64: "cd"}
    assert sent(arrivals, 300, told={PHONE.id: ["a", "b", "c"]}) == {43: "d"}


def test_what_passes_by_itself_or_is_muted_is_not_sent():
    arrivals = [
        (need("a"), range(1, 3)),
        (need("b", is_silent=True), from_(1)),
        (need("c", may_pass=True), range(1, 50)),
        (need("d", may_pass=True), from_(1)),
    ]
    assert sent(arrivals, 300) == {61: "d"}


def test_a_window_holds_it_back_only_while_in_use():
    def typing_until(second, *, leaves):
        return lambda now: LastInput(min(now, NOON + second), leaves and now > NOON + second)

    arrivals = [(need("a"), from_(5)), (need("b"), from_(28)), (need("c"), from_(60))]
    assert sent(arrivals, 300, typing_until(30, leaves=False)) == {150: "bc"}
    assert sent(arrivals, 300, typing_until(30, leaves=True)) == {31: "b", 91: "c"}


def test_quiet_hours_delay_what_is_still_there():
    arrivals = [(need("a"), from_(1)), (need("b"), range(1, 100)), (need("c"), from_(90))]
    assert sent(arrivals, 300, quiet=QuietHours.parse("22:00 - 12:02")) == {120: "ac"}
    assert sent(arrivals, 10, quiet=QuietHours.parse("1-2")) == {4: "ab"}


def test_a_new_destination_gets_no_backlog_but_a_late_date_hides_nothing():
    arrivals = [(need("a", at=NOON - 600), from_(0)), (need("b", at=NOON - 600), from_(1))]
    assert sent(arrivals, 10, to=Destination(Method.TMUX, added_at=NOON - 60)) == {4: "b"}


def test_a_failure_is_tried_again():
    schedule, needs = Schedule({}), [need("a")]
    schedule.look(needs, NOON)
    schedule.failed(PHONE, NOON + 3)
    due = [schedule.due(PHONE, needs, NotifySettings(), LastInput(), NOON + x) for x in (32, 33)]
    assert due == [[], needs]


@pytest.mark.parametrize("text", ["22", "8-8", "25-3", "1:60-2", "night"])
def test_bad_quiet_hours(text):
    with pytest.raises(InvalidInput, match="22:00-08:00"):
        QuietHours.parse(text)


def test_nothing_but_counts_leaves_the_machine_unless_chosen():
    needs = [(need("a", NeedKind.REVIEW), "#shop"), *[(need("b"), "")] * 6]
    assert notice_for(PHONE, needs) == ("Buzz needs you", "1 task to review, 6 messages for you.")
    assert notice_for(Destination(Method.COMMAND), needs) == notice_for(PHONE, needs)
    here = notice_for(Destination(Method.DESKTOP), needs).body.splitlines()
    assert (here[0], here[-1]) == ("Bo mentioned you (#shop)", "and 2 more")
    chosen = notice_for(Destination(Method.APPRISE, with_text=True), needs[:1])
    assert chosen == ("Buzz: 1 task to review", "Bo mentioned you (#shop): the\ufffd plan")


def test_one_windows_leaving_does_not_hide_anothers_use(home, monkeypatch):
    clock = [NOON]
    monkeypatch.setattr("time.time", lambda: clock[0])
    first, second = WindowUse(home), WindowUse(home)
    first.note_input()
    clock[0] += 5
    second.note_input()
    first.note_leaving()
    assert LastInput.read(home) == (NOON + 5, False)
    second.note_leaving()
    assert LastInput.read(home) == (NOON + 5, True)
