"""Install a skill from within the wizard."""

from collections.abc import Awaitable, Callable
from typing import Any

from textual.screen import Screen

from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.personas.model import Bundle
from buzz_core.personas.project import loader as projects
from buzz_core.personas.project.loader import Project
from buzz_core.personas.skills import installer
from buzz_core.text import one_line
from buzz_tui import paths
from buzz_tui.screens.common.form import PromptForm
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.screens.studio.run_form import AllowCommandsScreen

Installed = Callable[[str], Awaitable[None]]

_NOTE = (
    "A folder or a git URL. If it has several skills, add a space and a name.\n"
    "A skill is instructions that your agent will follow, so read it."
)


def from_source(screen: Screen[Any], project: Project, installed: Installed) -> None:
    async def take(text: str) -> None:
        is_folder = paths.parse(text).is_dir()
        source, _, name = (text, "", "") if is_folder else text.strip().partition(" ")
        await _install(screen, project, source, name, installed)

    screen.app.push_screen(PromptForm("Install a skill", "From", "", "Install", take, _NOTE))


def from_catalogue(screen: Screen[Any], project: Project, installed: Installed) -> None:
    async def with_toasts(status: str, work: Awaitable[None]) -> None:
        screen.notify(status, markup=False, timeout=2)
        try:
            await work
        except BuzzError as error:
            screen.notify(str(error), markup=False, severity="error", timeout=10)

    def item(skill: installer.CatalogueSkill) -> PickerItem:
        def install() -> None:
            work = _install(screen, project, skill.url, skill.id, installed)
            screen.run_worker(with_toasts(f"Installing {skill.title}…", work))

        note = one_line(f"{skill.installs:,} · {skill.description}")
        return PickerItem(skill.title, install, note, skill.id)

    async def offer() -> None:
        items = list(map(item, await installer.catalogue()))
        screen.app.push_screen(Picker("Community skills, by installs", items))

    screen.run_worker(with_toasts("Asking the catalogue…", offer()), exclusive=True)


async def _install(
    screen: Screen[Any], project: Project, source: str, name: str, installed: Installed
) -> None:
    async def agree(skill: Bundle) -> None:
        if not await screen.app.push_screen_wait(AllowCommandsScreen(skill, "do not install")):
            raise InvalidInput("It was not installed, since its commands were not allowed.")

    id_ = await installer.install(project, source, name.strip(), agree)
    fresh = projects.load(project.root, with_specs=False)
    project.skills, project.skill_files = fresh.skills, fresh.skill_files
    await installed(id_)
