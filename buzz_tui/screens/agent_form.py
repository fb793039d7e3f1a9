"""Create an agent: a name, a job and a runtime."""

import shlex
from pathlib import Path

from textual import on
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Static

from buzz_agents.hosting import runtimes
from buzz_agents.hosting.agents import Agent, AgentHost, check_folder, check_job
from buzz_core.client.conversation import Conversation
from buzz_tui import paths
from buzz_tui.screens.form import Form, field, text_input
from buzz_tui.widgets.choice import Choice

_TYPED = "A command"


class AgentForm(Form[Agent]):
    ENTER_VISITS_EVERY_FIELD = True

    def __init__(self, host: AgentHost, conversation: Conversation, name: str = "") -> None:
        title = f"New agent in #{conversation.channel.label}"
        super().__init__(title, "Create and start", "enter next  ^s create  esc cancel")
        self._host = host
        self._conversation = conversation
        self._installed = runtimes.installed()
        found = {name: shlex.join(command) for name, command in self._installed.items()}
        self._name_input = text_input("e.g. Scout", name)
        self._job = text_input("e.g. Find out why builds fail, and propose fixes")
        self._runtime = Choice(found | {_TYPED: "any program that speaks ACP"})
        self._command = text_input("A program that speaks ACP, and its arguments")
        self._folder = text_input("Where it works", paths.shown(Path.cwd()))

    def fields(self) -> ComposeResult:
        yield field("Name", self._name_input)
        yield field("Job", self._job)
        yield field("Runtime", self._runtime if self._installed else Static(_how_to_get_one()))
        yield field("Command", self._command, "command")
        yield field("Folder", self._folder)
        yield Static("It hears only you, and asks you before it changes anything.", classes="note")

    def on_mount(self) -> None:
        self._show_command()

    async def submit(self) -> Agent:
        name, job = self._name_input.value, self._job.value
        folder = paths.typed(self._folder.value)
        with self.checking(self._name_input):
            self._host.check_name(name)
        with self.checking(self._job):
            check_job(job)
        with self.checking(self._command):
            found = self._installed.get(self._runtime.value)
            command = found or runtimes.parse_command(self._command.value)
        with self.checking(self._folder):
            check_folder(folder)
        return await self._host.create(name, job, command, folder, self._conversation)

    @on(Choice.Changed)
    def _show_command(self) -> None:
        self.query_one("#command").display = self._runtime.value == _TYPED


def _how_to_get_one() -> Content:
    lines = [Content.styled("None found. Install one, or type a command below.", "$warning")]
    for runtime in runtimes.KNOWN:
        lines.append(Content.assemble((f"{runtime.name:<12}", "$quiet"), runtime.how_to_get))
    return Content("\n").join(lines)
