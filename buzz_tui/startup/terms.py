"""Ask for a workspace's terms at the start, when there is no workspace to show behind them."""

import sys

from buzz_core.client.joining import HasTerms
from buzz_core.errors import TermsNotAccepted
from buzz_core.nostr.address import RelayAddress
from buzz_tui import settings, theme
from buzz_tui.key_order import OrderedKeysApp
from buzz_tui.screens.people.terms import TermsScreen
from buzz_tui.settings import SettingsFile


class _TermsApp(OrderedKeysApp[RelayAddress]):
    TITLE = "buzz-tui"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, terms: HasTerms, file: SettingsFile) -> None:
        super().__init__(css_path=list(theme.stylesheets(at_start=True)))
        self._terms = terms
        settings.ACTIVE.set(file)
        for each in theme.THEMES.values():
            self.register_theme(each)
        self.theme = file.values.theme
        self.stylesheet.set_variables(self.get_css_variables())

    def on_mount(self) -> None:
        self.push_screen(TermsScreen(self._terms), self.exit)


async def ask_for_terms(terms: HasTerms, file: SettingsFile) -> RelayAddress:
    """Return the relay once the user has accepted them and joined it."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise TermsNotAccepted(f"{terms} To do so, run this command in a terminal.")
    if relay := await _TermsApp(terms, file).run_async():
        return relay
    raise TermsNotAccepted(
        f"You have not joined {terms.relay.authority}. Open the link again to accept its terms."
    )
