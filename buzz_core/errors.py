"""Failures that a person can act on. Each message names the cause and the remedy."""

__all__ = ["BuzzError", "InvalidInput", "InvalidKey", "NotFound", "Refused", "Unreachable"]


class BuzzError(Exception):
    """An expected failure, shown as its message and never as a traceback."""


class InvalidInput(BuzzError):
    """A value is malformed or past a limit."""


class InvalidKey(BuzzError):
    """A key or key file cannot be used."""


class NotFound(BuzzError):
    """A channel, message or member does not exist, or is hidden from us."""


class StorageError(BuzzError):
    """A local file cannot be read or written."""


class NewerFormat(StorageError):
    """A later version wrote the store, so it is left untouched."""


class Unreachable(BuzzError):
    """The relay did not answer."""


class AgentSilent(Unreachable):
    """The relay answers, but an agent does not."""


class Refused(BuzzError):
    """The relay answered no."""


class NotAdmitted(Refused):
    """The relay does not accept this identity."""


class AccessRevoked(NotAdmitted):
    """The relay lets this key neither read nor write, until one of its admins says otherwise."""


class Banned(AccessRevoked):
    """The relay has banned this key, so trying again is useless."""


class TimedOut(NotAdmitted):
    """A moderator has stopped this key from writing for a while. It can still read."""


class TermsNotAccepted(NotAdmitted):
    """The relay admits only those who have accepted its present terms."""


class Unsupported(Refused):
    """This relay lacks the feature."""


class Busy(Refused):
    """The relay cannot take it now, and may later."""

    def __init__(self, message: str, retry_seconds: float) -> None:
        super().__init__(message)
        self.retry_seconds = retry_seconds


class UnknownKind(Refused):
    """The relay takes no events of this kind."""


class Stale(Refused):
    """The event's date is too far from the relay's clock."""


class ParentMissing(Refused):
    """The message that a reply answers is not on the relay, as when it has been deleted."""


class Conflict(Refused):
    """Someone else changed the same thing first."""
