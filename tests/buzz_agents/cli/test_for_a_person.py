from buzz_agents.hosting.own_relay import key_file_of
from tests.support.programs import program, variables_for
from tests.support.terminal import on_terminal


async def test_a_person_at_a_terminal_gets_words_and_an_agent_there_gets_json(relay, ada, home):
    key_file_of(home).parent.mkdir(exist_ok=True)
    key_file_of(home).touch(mode=0o600)
    key_file_of(home).write_text(ada.identity.keys.nsec)

    async def shows(text, *words):
        variables = variables_for(ada.identity, relay.address)
        words = (f"--relay={relay.address}", *words)
        async with on_terminal(program("buzz"), *words, **variables) as terminal:
            await terminal.shows(text, patience=20)
            return terminal.output

    await shows("You own no repository", "--as-me", "repos", "list")
    await shows("[]", "--as-me", "--format", "json", "repos", "list")
    await shows("[]", "repos", "list")
    assert b"{" not in await shows("See --help.", "--as-me", "repos", "connect")
