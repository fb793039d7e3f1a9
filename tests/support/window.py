"""Drive the real app through Textual's pilot, and read what is on its screen."""

import asyncio
import contextvars
import re
from contextlib import asynccontextmanager

from rich.cells import cell_len
from textual import events

from buzz_tui.app import BuzzApp
from buzz_tui.context import Options, open_context
from buzz_tui.screens.common.form import Form
from tests.support.waiting import until


class Window:
    def __init__(self, pilot, textual_context):
        self.app = pilot.app
        self._pilot = pilot
        self._textual_context = textual_context

    @property
    def workspace(self):
        return self.app.context.workspace

    @property
    def text(self):
        strips = self._textual_context.run(self.app.screen._compositor.render_strips)
        return "\n".join(strip.text for strip in strips)

    @property
    def panes(self):
        return self.app.screen.panes

    @property
    def words(self):
        """For what is short enough to turn up inside a random port or key."""
        return re.findall(r"\w+", self.text)

    async def press(self, *keys):
        await self._form_done()
        await self._as_app(self._pilot.press(*keys))
        await until(lambda: not self.app.has_pending_keys)

    def run(self, function, *arguments):
        return self._textual_context.copy().run(function, *arguments)

    def hit(self, *keys):
        """Send keys all at once, without waiting for what follows, which may be the app's end."""
        for key in keys:
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))

    async def type(self, text):
        """Send keys in one burst, as a terminal does for a fast typist."""

        async def burst():
            for character in text:
                key = {" ": "space", "\n": "ctrl+j"}.get(character, character)
                self.app.post_message(events.Key(key, character))
            await self._pilot.pause()

        await self._form_done()
        await self._as_app(burst())
        await until(lambda: not self.app.has_pending_keys)

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self._as_app(self._pilot.pause())

    async def clear(self):
        self.run(self.app.focused.select_all)
        await self.press("backspace")

    async def say(self, text):
        await self.type(text)
        await self.press("enter")

    async def allow(self):
        await until(lambda: self.panes.active.card.request, lambda: f"no card:\n{self.text}")
        await self.press("ctrl+r")
        await self.sees("y allow")
        await self.answer("y")

    async def answer(self, key):
        """Press one of a card's keys, and wait out the pause in which it could become a word."""
        card = self.panes.active.card
        await until(lambda: card.can_agree or (key == "n" and not card._is_new))
        request = card.request
        await self.press(key)
        await until(lambda: card.request != request, lambda: f"not answered:\n{self.text}")

    async def pick(self, title, query=""):
        """Wait for a list, narrow it, and choose its first row."""
        await self.sees(title)
        await self.say(query)

    def where(self, phrase):
        rows = self.text.splitlines()
        y = next(number for number, row in enumerate(rows) if phrase in row)
        return cell_len(rows[y].partition(phrase)[0]), y

    async def click(self, phrase, times=1):
        await self.sees(phrase)
        await self._as_app(self._pilot.click(offset=self.where(phrase), times=times))

    async def drag(self, start, end):
        await self._as_app(self._pilot.mouse_down(offset=start))
        await self._as_app(self._pilot.hover(offset=end))
        await self._as_app(self._pilot.mouse_up(offset=end))

    async def resize(self, columns, rows):
        await self._as_app(self._pilot.resize_terminal(columns, rows))

    async def fill(self, *values):
        for value in values:
            await self.say(value)

    async def sees(self, *phrases):
        def missing():
            text = self.text
            return [phrase for phrase in phrases if phrase not in text]

        await until(lambda: not missing(), lambda: f"{missing()} not on screen:\n{self.text}")

    async def sees_row(self, label, aside):
        """Wait for a row of the sidebar, whatever its width."""
        row = re.compile(rf"^.{{0,3}}{re.escape(label)} +{re.escape(aside)} ", re.MULTILINE)
        await until(lambda: row.search(self.text), lambda: f"no {label} {aside}:\n{self.text}")

    async def stops_seeing(self, phrase):
        await until(lambda: phrase not in self.text, lambda: f"still on screen:\n{self.text}")

    async def picture(self):
        """Return the screen as SVG, once it has stopped changing."""
        previous = None
        while True:
            await self._as_app(self._pilot.wait_for_scheduled_animations())
            await self._as_app(self._pilot.pause())
            current = self._textual_context.run(self.app.export_screenshot, simplify=True)
            if current == previous:
                return current
            previous = current

    async def _form_done(self):
        """A form's effect can show behind it before it closes, and until then it takes the keys."""

        def is_working():
            return isinstance(self.app.screen, Form) and self.app.screen._busy

        await until(lambda: not is_working(), lambda: f"a form is still working:\n{self.text}")

    async def _as_app(self, work):
        # Textual finds its app through context variables, and a test may have two apps open.
        await asyncio.create_task(work, context=self._textual_context.copy())


@asynccontextmanager
async def window_on(opening, size=(120, 36)):
    async with (
        opening as context,
        BuzzApp(context).run_test(size=size, notifications=True) as pilot,
    ):
        yield Window(pilot, contextvars.copy_context())


def window(home, size=(120, 36), **options):
    return window_on(open_context(Options(home=home, **options), has_window=True), size)
