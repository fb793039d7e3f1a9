import re

from buzz_core.protocol.memory import hash_of


async def test_a_prompt_has_the_hash_with_which_core_is_set_unasked(scout):
    await scout.answer_to(await scout.ask("say hello"))
    base = re.search(r"\[Its hash: (\w{64})\]", scout.prompts[-1])[1]
    await scout.answer_to(await scout.ask(f"run buzz mem set core --base-hash {base} Tabs"))
    await scout.answer_to(await scout.ask("say again"))
    assert f"Tabs\n[Its hash: {hash_of('Tabs')}]" in scout.prompts[-1]
