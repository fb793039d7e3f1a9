"""A call on a plain terminal: a line for each change, and enter for the microphone."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import click

from buzz_core.client.state.entries import Caption
from buzz_core.huddle.call import CallNews
from buzz_core.huddle.ipc import Problem
from buzz_core.huddle.user_call import UserCall
from buzz_core.text import one_line

_OPEN = "Your microphone is ON. Enter mutes it."
_MUTED = "You are muted. Enter opens your microphone, and ctrl+c leaves."


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    with click.progressbar(length=100, label=f"Getting {label}", file=sys.stderr) as bar:
        yield lambda fraction: bar.update(round(100 * fraction) - bar.pos)
        bar.update(100 - bar.pos)


class _Printer:
    def __init__(self, call: UserCall, title: str) -> None:
        self._call, self._title = call, title
        self._shown: list[str] = []
        self._has_window = False

    def on_news(self, news: CallNews) -> None:
        call = self._call
        had_window, self._has_window = self._has_window, call.client.me in call.others
        if had_window and not self._has_window:  # Whoever hangs up there expects not to be heard.
            click.echo("Your window has left the huddle, and this has not.", err=True)
            self._shown = []
            call.set_muted(True)
        if isinstance(news, Problem):
            click.echo(news.text, err=True)
        elif isinstance(news, Caption):
            click.echo(f"{call.client.state.people[news.author].name}: {news.text}")
        shown, self._shown = self._shown, [*_status(call, self._title)]
        for line in self._shown:
            if line not in shown:
                click.echo(one_line(line), err=True)


async def attend(call: UserCall, title: str) -> str:
    """Return the problem that ended it, if there was one."""
    loop = asyncio.get_running_loop()

    def on_input() -> None:
        if not (typed := os.read(0, 4096)):
            loop.remove_reader(0)
        elif typed.count(b"\n") % 2 and call.has_connected:
            call.set_muted(not call.audio.setup.is_muted)

    def on_suspend() -> None:
        call.set_muted(True)  # The audio process is not stopped with this one.
        os.kill(os.getpid(), signal.SIGSTOP)

    call.listen(_Printer(call, title).on_news)
    loop.add_signal_handler(signal.SIGTSTP, on_suspend)
    with suppress(OSError):  # A file or /dev/null cannot be watched.
        loop.add_reader(0, on_input)
    return await call.run()


def _status(call: UserCall, title: str) -> Iterator[str]:
    people = call.client.state.people
    if not call.is_connected:
        yield "Reconnecting…" if call.has_connected else "Joining…"
        return
    others = ", ".join(people[x].name for x in dict.fromkeys(call.others) if x != call.client.me)
    yield f"In the huddle in {title}, with {others or 'nobody else'}."
    if transcribers := ", ".join(people[key].name for key in call.transcribers):
        yield f"It is being transcribed by {transcribers}."
    if call.devices and not call.devices.has_speaker:
        yield "There is no speaker. It is used as soon as there is one."
    if call.devices and not call.devices.has_microphone:
        yield "There is no microphone. It is used as soon as there is one."
    yield _MUTED if call.audio.setup.is_muted else _OPEN
    if call.audio.setup.transcribes_me and not call.loading:
        yield "To ask an agent, begin with its name."
    for what, fraction in call.loading.items():
        if fraction < 1:
            yield f"Getting {what}: {int(4 * fraction) * 25}%"
