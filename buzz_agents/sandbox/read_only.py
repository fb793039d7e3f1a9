"""A read-only agent where there is no sandbox to mount its folder."""

from buzz_agents.sandbox.support import SandboxSupport
from buzz_core.errors import InvalidInput

REFUSED_MEANWHILE = "Until then its edits and commands are refused, since it is read-only."
STOPPED_MEANWHILE = "Until then it does not start, since it is read-only."


def check_without_sandbox(is_built_in: bool, support: SandboxSupport | None) -> None:
    """Another runtime's own settings can let it write without asking us."""
    if not is_built_in:
        remedy = str(support) if support else "Turn its sandbox on."
        raise InvalidInput(
            "It is read-only, and with no sandbox only the built-in runtime can be held to that. "
            + remedy
        )
