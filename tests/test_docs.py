"""The manual's links lead somewhere, and its commands exist."""

import importlib
import itertools
import re
import shlex
from pathlib import Path

import click
import pytest

from scripts import keys

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
PROGRAMS = {
    "buzz": "buzz_agents.cli.main:buzz",
    "buzz-acp": "buzz_agents.harness.main:buzz_acp",
    "buzz-agent": "buzz_agents.runtime.main:main",
    "buzz-relay": "relay.main:buzz_relay",
    "buzz-tui": "buzz_tui.main:main",
}
each_page = pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda x: x.name)


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def command_lines(page):
    """Yield the words of each call of our programs, in a code block or between backticks."""
    blocks = BLOCK.findall(page.read_text("utf-8"))
    code = [text for language, text in blocks if language in ("sh", "console", "ini")]
    code += re.findall(r"`(buzz\S* [^`]*)`", prose(page))
    call = rf"(?:^ *|[|&(] *|\$ |/bin/|=\S+ +)((?:{'|'.join(PROGRAMS)}) .*)"
    for text in code:
        for line in re.findall(call, text.replace("\\\n", ""), re.MULTILINE):
            for part in re.split(r" (?:\||&&) ", line):
                words = shlex.split(part.replace("[", "").replace("]", ""), comments=True)
                if words[0] in PROGRAMS:
                    yield words


def unknown_word(program, *words):
    module, name = PROGRAMS[program].split(":")
    command, words = getattr(importlib.import_module(module), name), iter(words)
    for word in itertools.takewhile(lambda word: word != "--", words):
        context = click.Context(command, **command.context_settings)
        if word.startswith("--"):
            params = command.get_params(context)
            option = next((x for x in params if word in (*x.opts, *x.secondary_opts)), None)
            if option is None:
                return word
            if not option.is_flag:
                next(words, None)
        elif isinstance(command, click.Group):
            command = command.get_command(context, word)
            if command is None:
                return word
    return None


@each_page
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


@each_page
def test_commands_name_real_subcommands_and_flags(page):
    assert not [(word, line) for line in command_lines(page) if (word := unknown_word(*line))]


def test_a_wrong_subcommand_or_flag_is_noticed():
    assert ["buzz-relay", "invites", "list"] in command_lines(ROOT / "docs" / "relay.md")
    assert unknown_word("buzz", "--format", "table", "messages", "post") == "post"
    assert unknown_word("buzz", "messages", "send", "--as-me") == "--as-me"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []


def test_the_tables_of_keys_are_the_action_tables():
    page = keys.PAGE.read_text("utf-8")
    assert page == keys.up_to_date(page), "Run `make keys`."
