"""Files as editors save them and as people paste them: the right value, or the cause by name."""

from functools import partial
from types import SimpleNamespace

import pytest

from buzz_agents.checkouts.source import project_settings
from buzz_agents.config.providers import KEY_FILE_VARIABLE
from buzz_agents.harness.activity.secrets import SecretFilter
from buzz_agents.harness.config import rules
from buzz_core.errors import BuzzError
from buzz_core.personas.parsing.field_reader import FieldReader
from buzz_core.personas.skills.privileges import privileges_of
from buzz_tui.settings import SettingsFile
from tests.support.relay import person

SAVED = pytest.mark.parametrize(
    ("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")], ids=["lf", "bom", "cr"]
)


def project_with(folder, text):
    (folder / ".buzz.toml").write_bytes(text.encode())
    return project_settings.read(folder)


def settings_with(folder, text):
    (folder / "settings.toml").write_bytes(text.encode())
    return SettingsFile(folder)


@SAVED
def test_a_projects_commands(tmp_path, start, line_end):
    lines = ('setup = "npm ci"', "[checks]", 'lint = """', "ruff check", 'mypy"""')
    found = project_with(tmp_path, start + line_end.join(lines))
    assert found == ("npm ci", (("lint", "ruff check\nmypy"),), ())


@pytest.mark.parametrize(
    ("text", "name"), [('setup = "npm\xa0ci"', "setup"), ('checks.unit = "go\xa0test"', "unit")]
)
def test_a_command_with_a_no_break_space_is_not_run(tmp_path, text, name):
    with pytest.raises(BuzzError, match=f"{name} has a no-break space"):
        project_with(tmp_path, text)


@pytest.mark.parametrize(
    ("line", "cause"),
    [('name =\xa0"a"', "a no-break space"), ("name = “a”", "a curly quote"), ("```toml", "a `")],
)
def test_every_toml_reader_names_a_pasted_character(tmp_path, line, cause):
    for read in (
        partial(project_with, tmp_path),
        partial(settings_with, tmp_path),
        partial(rules.from_config, path=tmp_path),
        partial(FieldReader.from_toml, file="agent.toml"),
    ):
        with pytest.raises(BuzzError, match=f"line 2 has {cause}"):
            read(f"# Zoë's\r\n{line}\r\n")


@SAVED
def test_a_skill_that_approves_tools_is_known_to(start, line_end):
    text = start + line_end.join(("---", "name: a", "allowed-tools: Bash", "---", "Do it."))
    assert privileges_of("a", {"skills/a/SKILL.md": text.encode()}) == ["approves tools"]


@SAVED
def test_a_models_key_from_a_file_is_kept_out_of_activity(tmp_path, monkeypatch, start, line_end):
    (tmp_path / "key").write_bytes(f"{start}plain-words-1234{line_end}".encode())
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv(KEY_FILE_VARIABLE, "~/key")
    config = SimpleNamespace(identity=person(), variables={}, mcp_servers=(), permits=())
    shown = SecretFilter(config).removed_from("It is plain-words-1234.")
    assert shown.startswith("It is ") and "1234" not in shown
