"""What the environment holds for one provider, or for the agent, reaches nobody else."""

import json
import os

import pytest
from aiohttp import web

from buzz_agents.config import providers
from buzz_agents.hosting import built_in
from buzz_agents.runtime.config import BuzzAgentConfig
from buzz_agents.runtime.history import UserMessage
from buzz_agents.runtime.llm.api import LlmRequest
from buzz_agents.runtime.llm.client import LlmClient
from buzz_agents.runtime.tools.connection import McpConnection, StdioServerSpec
from buzz_core.errors import BuzzError
from tests.support.mock_model import serving
from tests.support.mock_provider import APIS, KEY, Refuse, mock_provider

SECRET = "for-another"
FOREIGN = {
    **{f"OPENAI_{x}": SECRET for x in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID")},
    **{f"ANTHROPIC_{x}": SECRET for x in ("API_KEY", "AUTH_TOKEN", "PROFILE", "WORKSPACE_ID")},
    "OPENAI_CUSTOM_HEADERS": f"X-Gateway: {SECRET}\nAuthorization: Bearer {SECRET}",
    "ANTHROPIC_CUSTOM_HEADERS": f"X-Gateway: {SECRET}",
}


@pytest.fixture
def export(monkeypatch):
    def export(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    return export


@pytest.fixture
async def elsewhere():
    async def note(request):
        note.seen.append(request.path)
        return web.Response(status=400)

    note.seen = []
    async with serving(note) as note.url:
        yield note


async def ask(provider):
    model = LlmClient(BuzzAgentConfig.read(provider.variables))
    await model.list_models()
    await model.ask(LlmRequest("mock", "Be brief.", [UserMessage("Hi")], [], 100))


@pytest.mark.parametrize("api", APIS)
async def test_a_provider_gets_only_its_own_key_and_nothing_goes_elsewhere(api, export, elsewhere):
    export(**FOREIGN, OPENAI_BASE_URL=elsewhere.url, ANTHROPIC_BASE_URL=elsewhere.url)
    export(HTTP_PROXY=elsewhere.url, http_proxy=elsewhere.url)
    async with mock_provider(api) as provider:
        await ask(provider)
        provider.script = [Refuse(307, headers={"location": elsewhere.url})]
        with pytest.raises(BuzzError, match="redirect is not followed"):
            await ask(provider)
    sent = json.dumps([list(each.items()) for each in provider.headers])
    assert KEY in sent and SECRET not in sent
    assert elsewhere.seen == [] and os.environ["OPENAI_ORG_ID"] == SECRET


@pytest.mark.parametrize(("api", "prefix"), [("chat", "OPENAI"), ("anthropic", "ANTHROPIC")])
async def test_headers_go_to_the_address_that_they_are_for(api, prefix, export):
    async with mock_provider(api) as provider:
        export(**{f"{prefix}_CUSTOM_HEADERS": "X-Gateway: pass"})
        await ask(provider)
        export(**{f"{prefix}_BASE_URL": f"{provider.url}/v1/"})
        await ask(provider)
    assert [each.get("X-Gateway") for each in provider.headers] == [None, None, "pass", "pass"]


async def test_an_address_typed_into_the_form_does_not_get_the_shells_headers(export):
    export(**FOREIGN)
    async with mock_provider("anthropic") as provider:
        await built_in.try_model(
            built_in.ProviderAccess(providers.ANTHROPIC, provider.url, KEY), "mock"
        )
    assert provider.headers and SECRET not in str([dict(each) for each in provider.headers])


async def test_another_mcp_server_gets_neither_a_providers_key_nor_the_agents(export, tmp_path):
    identity = ("BUZZ_PRIVATE_KEY", "BUZZ_PRIVATE_KEY_FILE", "BUZZ_AUTH_TAG")
    export(**FOREIGN, **dict.fromkeys((*identity, providers.KEY_FILE_VARIABLE), SECRET))
    server = McpConnection(StdioServerSpec("other", "sh", ["-c", "env > seen"]), tmp_path)
    with pytest.raises(BuzzError):
        await server.connect()
    await server.stop()
    seen = (tmp_path / "seen").read_text()
    assert "PATH=" in seen and SECRET not in seen
