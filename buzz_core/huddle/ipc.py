"""What a program and its audio process tell each other, as lines of JSON."""

import msgspec

from buzz_core.nostr import Event

NOT_A_MEMBER = "You cannot be in this huddle: it is over, or you cannot write in its channel."


class _Message(msgspec.Struct, frozen=True, tag=True):
    pass


class DeviceChoice(msgspec.Struct, frozen=True):
    """By name. An empty one is the system's default."""

    microphone: str = ""
    speaker: str = ""
    has_headphones: bool = False
    """Then there is no echo, and cancelling it would only cut words that are spoken over others."""


class Voice(msgspec.Struct, frozen=True):
    name: str
    pitch: float = 1


class Setup(_Message, frozen=True, kw_only=True):
    """All that a process must be told again if it is restarted."""

    devices: DeviceChoice | None = None
    is_muted: bool = True
    voice: Voice | None = None
    transcribes: bool = False
    transcribes_me: bool = False
    gives_way: bool = False
    """An agent speaks only when the others are quiet, and stops when a person speaks."""


class Join(_Message, frozen=True):
    relay: str
    key: str
    room: str
    parent: str | None


class Login(_Message, frozen=True):
    """The program signs it, so that no secret key is in a process that decodes others' audio."""

    event: Event


class OpenMicrophone(_Message, frozen=True):
    """The process closes it again by itself, so a program that hangs leaves it closed."""

    seconds: float


class Say(_Message, frozen=True):
    text: str


class PlayTone(_Message, frozen=True):
    pass


Command = Setup | Join | Login | OpenMicrophone | Say | PlayTone


class Challenge(_Message, frozen=True):
    challenge: str


class Connected(_Message, frozen=True):
    others: tuple[str, ...]
    """A key for each other socket, so it may hold my own."""


class Disconnected(_Message, frozen=True):
    pass


class Ended(_Message, frozen=True):
    problem: str = ""
    """Empty if the huddle is over."""


class Speaking(_Message, frozen=True):
    keys: frozenset[str]
    is_microphone_open: bool


class Heard(_Message, frozen=True, kw_only=True):
    speaker: str
    text: str
    """Empty if it was only a noise."""
    began: float
    goes_on: bool
    """Whether the speaker has gone on since."""
    is_from_microphone: bool
    may_be_echo: bool
    """Whether the speaker was playing others for nearly all of it."""
    signs_requests: bool


class DeviceState(_Message, frozen=True):
    microphones: tuple[str, ...] = ()
    speakers: tuple[str, ...] = ()
    has_microphone: bool = False
    has_speaker: bool = False


class MicrophoneLevel(_Message, frozen=True):
    """Sent only outside a huddle, for a test of the devices."""

    decibels: int


class Loading(_Message, frozen=True):
    what: str
    fraction: float | None
    """Of its download. `None` once it is ready, or has failed."""


class Problem(_Message, frozen=True):
    text: str
    model: str = ""
    """The label of one that could not be loaded."""


Report = (
    Challenge
    | Connected
    | Disconnected
    | Ended
    | Speaking
    | Heard
    | DeviceState
    | MicrophoneLevel
    | Loading
    | Problem
)
