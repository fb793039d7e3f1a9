"""A router in the studio: its preview, and forms that ask for a model only if it uses one."""

import pytest

from buzz_agents.hosting import from_persona
from buzz_core.personas.project import loader
from buzz_tui.screens.agents.forms import EditAgentForm
from tests.support.mock_provider import KEY, mock_provider
from tests.support.programs import SCRIPTED_RUNTIME, run
from tests.support.shop import CRASH, VAGUE, make_shop
from tests.support.waiting import until
from tests.support.wire_formats import Step

pytestmark = pytest.mark.e2e


@pytest.fixture(autouse=True)
def shop(monkeypatch, tmp_path):
    monkeypatch.setattr("buzz_agents.hosting.runtime_commands.KNOWN", ())
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(folder := make_shop(tmp_path / "shop"))
    return folder


async def open_routers(ada):
    await ada.press("f3")
    await ada.sees("Routers 1")
    await ada.press("right", "right")
    await ada.sees("Does the Router part")


async def test_the_preview_uses_the_projects_files(in_general):
    async with in_general(size=(80, 24)) as ada:
        await open_routers(ada)
        await ada.press("t")
        await ada.type(CRASH)
        await ada.sees(
            "To Ui.", "Its file web/Checkout.tsx has “checkout” in its name", "EmptyBasket."
        )


async def test_a_router_is_run_and_edited_with_no_model(in_general):
    async with in_general(size=(80, 24)) as ada:
        host = ada.app.context.agents
        await open_routers(ada)
        await ada.press("r")
        await ada.sees("Run Router here?", "● Ask back")
        assert not any(x in ada.text for x in ("Runtime", "Provider", "Model"))
        await ada.press("ctrl+s")
        await ada.sees("Router is ready")
        (router,) = host.all()
        assert (router.model, router.provider, router.route_with_model) == ("", "", False)
        await ada.press("escape")
        await ada.say("@Router hello")
        await ada.sees("None of my team is in this channel")

        ada.app.push_screen(EditAgentForm(ada.app.context, router))
        await ada.sees("Edit Router", "● Ask back")
        assert "Provider" not in ada.text
        await ada.press("ctrl+s")
        await until(lambda: "Edit Router" not in ada.text, lambda: ada.text)
        assert host.all() == [router]


async def test_a_router_gets_a_model_if_asked_and_keeps_it_when_its_team_is_run(in_general, shop):
    async with in_general(size=(80, 24)) as ada, mock_provider() as provider:
        host, provider.script = ada.app.context.agents, [Step("2")]
        await open_routers(ada)
        await ada.press("r")
        await ada.sees("Run Router here?")
        await ada.press("down")
        await ada.sees("Provider")
        await ada.press("enter", "right", "enter")
        await ada.fill(f"{provider.url}/v1", KEY, "mock")
        await ada.press("ctrl+s")
        await ada.sees("Router is ready")

        project = loader.load(shop)
        bundle = project.bundle(project.members())
        general = [host.client.state.named("general")]
        choices = from_persona.ImportOptions(
            command=SCRIPTED_RUNTIME, model="", folder=shop, channels=general
        )
        for persona in bundle.personas:
            await from_persona.import_persona(host, persona, bundle, choices)
        await host.start(host.named("Router"))
        await ada.press("escape")
        await ada.say(f"@Router {VAGUE}")
        await ada.sees("To Ui.")
        assert len(provider.requests) == 1


async def test_an_import_gives_a_router_a_model_only_by_its_flag(in_general, shop):
    async with in_general(size=(80, 24)) as ada, mock_provider() as provider:
        host = ada.app.context.agents
        line = ["buzz", "--as-me", f"--relay={host.client.relay}", "agents", "import", str(shop)]
        line += ["--no-start", "--provider=openai", f"--address={provider.url}/v1", "--model=mock"]
        for flags, has_one in (
            ([], False),
            (["--route-with-model"], True),
            ([], True),
            (["--route-without-model"], False),
        ):
            assert len((await run(*line, *flags)).json) == 3
            router = host.named("Router")
            assert router.settings().route_with_model is has_one
            assert host.folder_of(router.key).provider_key_file.exists() is has_one
            assert host.named("Ui").model == "mock"
