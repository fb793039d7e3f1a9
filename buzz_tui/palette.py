"""Fuzzy lists to pick from: channels, or commands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from textual.command import CommandPalette, DiscoveryHit, Hit, Hits, Provider
from textual.content import Content


@dataclass(frozen=True)
class Choice:
    label: str
    pick: Callable[[], object]
    note: str = ""

    def shown(self, label: Content) -> Content:
        return Content.assemble(label, (f"  {self.note}", "$quiet not bold"))


def chooser(placeholder: str, choices: Sequence[Choice]) -> CommandPalette:
    class Choices(Provider):
        async def discover(self) -> Hits:
            for choice in choices:
                yield DiscoveryHit(choice.shown(Content(choice.label)), choice.pick, choice.label)

        async def search(self, query: str) -> Hits:
            fuzzy = self.matcher(query).fuzzy_search
            for choice in choices:
                # `Matcher.highlight` would read a channel's name as markup.
                score, offsets = fuzzy.match(query, choice.label)
                label = Content(choice.label)
                for offset in offsets:
                    label = label.stylize("$accent underline", offset, offset + 1)
                if score > 0:
                    yield Hit(score, choice.shown(label), choice.pick, choice.label)

    return CommandPalette([Choices], placeholder=placeholder)
