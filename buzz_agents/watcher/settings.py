"""`notify.json`: where and when you are told that something needs you."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Self

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.local.files import lock_at, writing
from buzz_core.local.stores import Document
from buzz_core.text import one_line

MAX_GAP_SECONDS = 86_400

_FILE = "notify.json"
_HOURS = re.compile(r"(\d\d?)(?::(\d\d))?\s*(?:-|–|to)\s*(\d\d?)(?::(\d\d))?")


class Method(StrEnum):
    DESKTOP = "desktop"
    TMUX = "tmux"
    COMMAND = "command"
    APPRISE = "apprise"

    @property
    def stays_here(self) -> bool:
        return self in (Method.DESKTOP, Method.TMUX)


class Destination(msgspec.Struct, frozen=True):
    method: Method
    target: str = ""
    """Tmux's socket, a shell command, or an Apprise URL. The last two may hold secrets."""
    with_text: bool = False
    added_at: float = 0

    @property
    def id(self) -> str:
        return hashlib.sha256(f"{self.method} {self.target}".encode()).hexdigest()[:6]

    @property
    def label(self) -> str:
        """It shows no secret."""
        if self.method is Method.APPRISE:
            return f"{one_line(self.target.partition('://')[0], 20)}://…"
        if self.method is Method.COMMAND:
            program, *rest = self.target.split() or [""]
            return f"{one_line(program.partition('=')[0], 40)}{' …' if rest else ''}"
        return self.method

    @property
    def what_it_gets(self) -> str:
        if self.with_text:
            return "who, where and the text"
        return "who and where" if self.method.stays_here else "counts only"


class QuietHours(msgspec.Struct, frozen=True):
    start: time
    end: time

    @classmethod
    def parse(cls, text: str) -> Self | None:
        text = text.strip().lower()
        if text in ("", "off", "none"):
            return None
        if found := _HOURS.fullmatch(text):
            first, minute, last, end_minute = (int(part or 0) for part in found.groups())
            if max(first, last) <= 24 and max(minute, end_minute) < 60:
                start, end = time(first % 24, minute), time(last % 24, end_minute)
                if start != end:
                    return cls(start, end)
        raise InvalidInput("Give two different times of day, such as 22:00-08:00, or off.")

    def __contains__(self, moment: time) -> bool:
        start, end = self.start.replace(tzinfo=None), self.end.replace(tzinfo=None)
        return start <= moment < end if start < end else not end <= moment < start

    def __str__(self) -> str:
        return f"{self.start:%H:%M}-{self.end:%H:%M}"


class NotifySettings(Document):
    destinations: list[Destination] = msgspec.field(default_factory=list)
    quiet: QuietHours | None = None
    gap_seconds: Annotated[int, msgspec.Meta(ge=0, le=MAX_GAP_SECONDS)] = 60
    """The least time between two notifications. What comes meanwhile is joined."""

    @classmethod
    def of(cls, home: Path) -> Self:
        return cls.load(home / _FILE) or cls()

    @classmethod
    @contextmanager
    def editing(cls, home: Path) -> Iterator[Self]:
        with writing(home), lock_at(home / ".notify.lock"):
            settings = cls.of(home)
            yield settings
            settings.save(home / _FILE)
