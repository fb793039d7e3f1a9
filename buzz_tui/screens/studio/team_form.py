"""Create a team, or change its name and members."""

from textual.app import ComposeResult

from buzz_core.errors import InvalidInput
from buzz_core.personas import editing
from buzz_core.personas.project.loader import Project
from buzz_core.personas.project.teams import Team
from buzz_core.text import one_line
from buzz_tui.screens.common.form import Form, field, text_input
from buzz_tui.widgets.common.option_grid import OptionGrid


class TeamForm(Form[str]):
    DEFAULT_CLASSES = "centred dense"
    ENTER_VISITS_EVERY_FIELD = True

    def __init__(self, project: Project, team: Team | None) -> None:
        title = "Edit the team" if team else "New team"
        super().__init__(title, "Save", "space tick  enter next  ^s save  esc cancel")
        self._project, self._team = project, team
        self._name_input = text_input("e.g. Web", one_line(team.name) if team else "")
        self._about = text_input("Optional", one_line(team.description, 2000) if team else "")
        self._members = OptionGrid(
            {id_: id_ for id_ in project.specs}, filter(team.has, project.specs) if team else ()
        )

    def fields(self) -> ComposeResult:
        yield field("Name", self._name_input)
        yield field("About", self._about)
        yield field("Agents", self._members)

    async def submit(self) -> str:
        if self._name_input.value.strip() and not self._members.chosen:
            self._members.focus()
            raise InvalidInput("Tick at least one agent, with space.")
        name, about = self._name_input.value, self._about.value
        return editing.save_team(self._project, self._team, name, about, self._members.chosen)
