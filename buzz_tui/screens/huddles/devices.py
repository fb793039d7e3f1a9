"""Choose a microphone, a speaker and a voice, and try the devices."""

from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from buzz_core.huddle import models
from buzz_core.huddle.audio_process import AudioProcess
from buzz_core.huddle.ipc import (
    DeviceChoice,
    DeviceState,
    MicrophoneLevel,
    PlayTone,
    Report,
    Setup,
)
from buzz_core.nostr.address import RelayAddress
from buzz_core.text import one_line
from buzz_tui.screens.common.form import Form, field
from buzz_tui.settings import CHOICES, SettingsFile
from buzz_tui.widgets.common.choice import Choice, Stepper

_METER_CELLS, _METER_DECIBELS = 40, 60
_NAME_CELLS = 44
_HINT = "Speak, and the level moves. Space plays a tone. The voice reads what you type."
_NONE = (
    "This machine has no sound device. In a huddle you read captions, and what you type is "
    "spoken. To hear and talk, run this where you sit, with your key:\n\n"
    "buzz --as-me --relay '{}' huddles join"
)


class DevicesForm(Form[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("space", "play")]
    AUTO_FOCUS = "Choice"

    def __init__(self, file: SettingsFile, relay: RelayAddress) -> None:
        super().__init__("Sound", "Save", "←→ change  space test  tab next  enter save  esc cancel")
        self._file, values = file, file.values
        self._microphone = Stepper(_options((), values.microphone), values.microphone)
        self._speaker = Stepper(_options((), values.speaker), values.speaker)
        voices = {"": "Follows from your key", **{x: x for x in models.VOICES}}
        self._voice = Stepper(voices, values.voice)
        self._listening = Choice(
            {x: x.title() for x in CHOICES["listening"]}, values.listening, in_a_row=True
        )
        self._relay = relay
        self._meter = Static()
        self._note = Static("Looking for devices…", classes="note")
        self._audio = AudioProcess(Setup(devices=self._choice), self._on_report)

    def fields(self) -> ComposeResult:
        yield field("Mic", self._microphone).add_class("device")
        yield field("Level", self._meter).add_class("device")
        yield field("Output", self._speaker).add_class("device")
        yield field("Through", self._listening).add_class("device")
        yield field("Voice", self._voice)
        yield self._note

    def on_mount(self) -> None:
        self.run_worker(self._run())

    def action_play(self) -> None:
        self._audio.send(PlayTone())

    async def submit(self) -> bool:
        chosen = {"microphone": self._microphone, "speaker": self._speaker, "voice": self._voice}
        for name, choice in (*chosen.items(), ("listening", self._listening)):
            if choice.value != getattr(self._file.values, name):
                self._file.change(name, choice.value or None)
        return True

    @property
    def _choice(self) -> DeviceChoice:
        return DeviceChoice(
            self._microphone.value, self._speaker.value, self._listening.value == "headphones"
        )

    @on(Choice.Changed)
    def _try(self) -> None:
        self._audio.change(devices=self._choice)

    async def _run(self) -> None:
        self.show_problem((await self._audio.run()).problem)

    def _on_report(self, report: Report) -> None:
        if isinstance(report, MicrophoneLevel):
            lit = max(_METER_CELLS + _METER_CELLS * report.decibels // _METER_DECIBELS, 0)
            bar = Content.assemble(("█" * lit, "$success"), ("·" * (_METER_CELLS - lit), "$quiet"))
            self._meter.update(bar, layout=False)
        elif isinstance(report, DeviceState):
            for choice, names in (
                (self._microphone, report.microphones),
                (self._speaker, report.speakers),
            ):
                choice.offer(_options(names, choice.value), choice.value)
            has_any = bool(report.microphones or report.speakers)
            self.query(".device").set(display=has_any)
            self._note.update(Content(_HINT if has_any else _NONE.format(self._relay.link)))
            if not has_any:
                self._voice.focus()


def _options(names: tuple[str, ...], chosen: str) -> dict[str, str]:
    absent = {chosen: f"{one_line(chosen, _NAME_CELLS - 12)} (not found)"} if chosen else {}
    return {"": "System default", **absent, **{x: one_line(x, _NAME_CELLS) for x in names}}
