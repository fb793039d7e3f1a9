"""Flags and variables that a deployment written for Buzz's harness may hold."""

import os

import pytest

from tests.support.programs import SCRIPTED_RUNTIME, run, variables_for

pytestmark = pytest.mark.e2e

LIMIT = "BUZZ_ACP_ALLOWED_RESPOND_TO"


async def test_it_starts_only_with_a_gate_that_its_operator_allows(relay, enrolled):
    variables = variables_for(enrolled.identity, relay.address)
    start = ("buzz-acp", f"--agent-command={SCRIPTED_RUNTIME[0]}")
    for flags, allowed, cause in (
        (["--respond-to=anyone"], "owner-only, allowlist", "allows only owner-only, allowlist"),
        ([], "nobody", "--respond-to owner-only is not permitted"),
        ([], "owner-only,everyone", "takes some of owner-only, allowlist, anyone, nobody"),
    ):
        assert cause in (await run(*start, *flags, **variables, **{LIMIT: allowed})).complaint
    async with enrolled.running("--respond-to=anyone", env=os.environ | {LIMIT: "nobody, Anyone"}):
        assert await enrolled.answer_to(await enrolled.ask("hi")) == ["You said: hi"]


async def test_a_list_grows_with_each_flag_and_a_variable_keeps_its_spaces(enrolled, bo):
    flags = [f"--respond-to-allowlist={key}" for key in (bo.me, enrolled.owner.me)]
    env = os.environ | {"BUZZ_ACP_KEYWORDS": "red alert,fire"}
    async with enrolled.running("--respond-to=allowlist", *flags, env=env):
        await bo.send(bo.lab, "red wine")
        assert await enrolled.answer_to(await bo.send(bo.lab, "red alert")) == [
            "You said: red alert"
        ]
    assert len(enrolled.prompts) == 1


async def test_memory_is_on_unless_its_variable_turns_it_off(enrolled):
    for flags, variables, is_on in (
        (["--memory"], {}, True),
        ([], {"BUZZ_ACP_MEMORY": "false"}, False),
    ):
        async with enrolled.running(*flags, env=os.environ | variables):
            await enrolled.answer_to(await enrolled.ask("hi"))
        assert ("[Agent Memory" in enrolled.prompts[-1]) == is_on
