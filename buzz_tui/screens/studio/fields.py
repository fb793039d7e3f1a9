"""What a step of the wizard is made of. Each field is named for the persona's that it sets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto


class Kind(Enum):
    TEXT = auto()
    PROSE = auto()
    CHOICE = auto()
    CHECKS = auto()
    TOGGLE = auto()
    PERMISSIONS = auto()
    TAGS = auto()
    ROWS = auto()
    STEPS = auto()
    GLOBS = auto()
    TOOLS = auto()
    SKILLS = auto()
    SERVERS = auto()


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    kind: Kind
    help: str | Mapping[str, str]
    """One text, or one for each role."""
    example: str = ""
    options: Mapping[str, str] = field(default_factory=dict)
    """For a text or tags, what is offered as one types."""
    hidden_for: tuple[str, ...] = ()
    needs: tuple[str, str] | None = None
    """Another field, and a value that it must have."""

    def help_for(self, role: str) -> str:
        return self.help if isinstance(self.help, str) else self.help[role]


@dataclass(frozen=True)
class Step:
    title: str
    short: str
    fields: tuple[Field, ...]
    hidden_for: tuple[str, ...] = ()
