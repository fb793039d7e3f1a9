"""The secrets that a runtime can print: its model's key, and the variables that it was granted."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from buzz_agents.config import providers
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.redaction import redacted
from buzz_agents.small_files import text_of
from buzz_core.errors import InvalidInput
from buzz_core.protocol.agents.permits import Permit, PermitKind

_SECRET_NAME = re.compile(r"(?i)(?:^|_)(?:(?:API)?KEY|TOKEN|SECRET|PASS(?:WORD|WD)?|HEADERS)$")
_SHORTEST = 8
"""A local model's key is a word such as `none`, and a granted value may be one such as `test`."""
_PREFIX_CHARACTERS = 4


class SecretFilter:
    def __init__(self, config: HarnessConfig) -> None:
        self._keys = config.identity.keys
        self._variables = {**config.variables, **os.environ}
        of_servers = (x for server in config.mcp_servers for x in (server.variables or {}).items())
        named = (*self._variables.items(), *of_servers)
        values = [value for name, value in named if _SECRET_NAME.search(name)]
        if key_file := self._variables.get(providers.KEY_FILE_VARIABLE):
            with suppress(InvalidInput, ValueError, RuntimeError):  # The runtime reports these.
                values.append(text_of(Path(key_file).expanduser(), "the key").strip())
        self._values = {value for value in values if len(value) >= _SHORTEST}
        self.add_granted(config.permits)

    def add_granted(self, permits: Iterable[Permit]) -> None:
        """They stay when the grant ends, since a session remembers."""
        for name in (each.target for each in permits if each.kind is PermitKind.VARIABLE):
            value = self._variables.get(name, "")
            if len(value) >= _SHORTEST or (value and _SECRET_NAME.search(name)):
                self._values.add(value)

    def removed_from(self, text: str) -> str:
        return redacted(text, self._values, self._keys) if text else ""

    def without_start_of_one(self, text: str) -> str:
        """For a text that is still arriving, since half a secret would not be recognised."""
        for value in self._values:
            at = max(len(text) - len(value), -1)
            while (at := text.find(value[:_PREFIX_CHARACTERS], at + 1)) >= 0:
                if value.startswith(text[at:]):
                    return text[:at]
        return text
