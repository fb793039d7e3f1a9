"""From an empty project, by keys alone: define an agent, sync it, and hear it answer."""

import pytest
import yaml

from tests.support.mock_provider import KEY, mock_provider
from tests.support.waiting import until
from tests.support.window import window
from tests.support.wire_formats import Step

pytestmark = pytest.mark.e2e


async def test_an_agent_made_in_the_wizard_answers_and_is_synced(home, tmp_path, monkeypatch):
    (project := tmp_path / "shop").mkdir()
    monkeypatch.setattr("buzz_agents.hosting.runtime_commands.KNOWN", ())
    monkeypatch.chdir(project)
    async with mock_provider("chat") as provider, window(home, (80, 24), name="Ada") as ada:
        await until(lambda: ada.panes.is_ready)
        await ada.press("f3")
        await ada.sees("No worker yet")
        await ada.press("n")
        await ada.sees("1 Identity")
        await ada.press("f2")
        await ada.fill("Form Builder", "Knows the forms of the shop.", "", "frontend", "")
        await ada.sees("Topics")
        await ada.fill("", "src/forms/**::high", "", "", "React", "", "write, Fix bugs", "")
        await ada.sees("■ read files")
        await ada.press("right", "space", "w")
        await ada.say("for forms only")
        await ada.press("enter")
        await ada.fill("Test it", "Read it")
        await ada.press("up", "shift+up", "enter", "pagedown")
        await ada.sees("None here yet")
        await ada.press("pagedown")
        await ada.sees("Always")
        await ada.press("enter")
        await ada.say("Add a dependency")
        await ada.press("ctrl+s")

        await ada.sees("Run Form Builder here?", "■ #general", "● Only me")
        await ada.press("enter", "right", "enter")
        await ada.fill(f"{provider.url}/v1", KEY, "mock")
        await ada.press("ctrl+s")
        await ada.sees("Form Builder is ready", "Workers 1", "Not synced", "runs here")
        await ada.press("s")
        await ada.sees("4 files to create", "+name: form-builder")
        assert not (project / ".claude").exists()
        await ada.press("ctrl+s")
        await ada.sees("Up to date: 4 files.")
        assert "Not synced" not in ada.text

        await ada.press("escape")
        provider.script = [Step("The form is done.")] * 3
        await ada.say("@Form Builder add a postcode field")
        await ada.sees("Form Builder: The form is done.")

    spec = yaml.safe_load((project / ".agent-teams/agents/form-builder.yml").read_text())
    assert (spec["domain"], spec["intents"]) == (
        "frontend",
        ["answer", "explain", "write", "fix_bugs"],
    )
    assert spec["scope"]["path_globs"] == [{"pattern": "src/forms/**", "priority": "high"}]
    assert spec["workflow"][-2:] == ["Read it", "Test it"]
    assert spec["tools"] == [
        {"name": "read"},
        {"name": "search"},
        {"name": "edit", "when": "for forms only"},
    ]
    assert spec["permissions"] == {"can_create_files": True, "can_edit_files": True}
    told = provider.requests[0]["messages"][0]["content"]
    synced = (project / ".claude/agents/form-builder.md").read_text()
    for text in (told, synced):
        assert "6. Read it\n7. Test it" in text and "Do not add a dependency" in text
