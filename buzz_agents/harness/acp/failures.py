"""The ways in which a runtime fails, each in words that are fit to post."""

import re

from buzz_agents.harness.acp.connection import NO_SUCH_METHOD, RequestError
from buzz_agents.harness.acp.transcript import Transcript
from buzz_core.errors import BuzzError
from buzz_core.text import one_line

_AUTH_REQUIRED = -32000
_LIMIT = re.compile(
    r"(?<![\w,.])(429|529)(?!\w|[,.]\d)|rate.?limit|quota|overloaded|usage.?limit"
    r"|too many requests|credit balance|(hit|reached) your \w* ?limit|limit reached",
    re.IGNORECASE,
)
_FULL_CONTEXT = re.compile(r"context.(limit|window|length)|prompt is too long", re.IGNORECASE)
_BAD_KEY = re.compile(
    r"(?<![\w,.])401(?!\w|[,.]\d)|authentication.(failed|error)|invalid.api.key", re.IGNORECASE
)
_NO_PROVIDER = re.compile(r"Failed to resolve provider|Provider not set")  # goose's words.
_SIGN_IN = "My owner can sign in with /login, and then ask again."
_EARLY_STOPS = {
    "refusal": "my model refused to go on.",
    "max_tokens": "my model reached its limit of tokens.",
    "max_turn_requests": "my runtime reached its limit of steps for one turn.",
}


class RuntimeFailure(BuzzError):
    pass


class Crash(RuntimeFailure):
    """The process ended. Another may do better."""


class ProviderLimit(RuntimeFailure):
    """Waiting will cure it."""


class NotSignedIn(RuntimeFailure):
    """No other session would do better. After a sign-in, another process would."""

    def __init__(self, message: str = f"my runtime is not signed in. {_SIGN_IN}", words: str = ""):
        super().__init__(message)
        self.words = words
        """The runtime's own."""


class TooLong(RuntimeFailure):
    """It ran past the limit on a turn, or fell silent in the middle of one."""


class SessionFailure(RuntimeFailure):
    """A session that had worked failed, and has been replaced."""


class CutShort(RuntimeFailure):
    """The model was stopped before it had done."""


class UnsupportedMethod(RuntimeFailure):
    """The runtime has no such method."""


def reported(error: RequestError) -> RuntimeFailure:
    if error.code == NO_SUCH_METHOD:
        return UnsupportedMethod(
            "my command is not an ACP runtime. My owner can change it under /agents."
        )
    details = error.data.values() if isinstance(error.data, dict) else [error.data]
    words = ": ".join(dict.fromkeys([str(error), *(d for d in details if isinstance(d, str))]))
    if (error.code == _AUTH_REQUIRED and not _LIMIT.search(words)) or _NO_PROVIDER.search(words):
        return NotSignedIn(words=words)
    return _quoting(words)


def check_answer(transcript: Transcript) -> None:
    """Raise if a turn that ended in the ordinary way has an error, or nothing, for its answer."""
    text = transcript.answer.text
    if transcript.has_error_marker:
        raise _quoting(text or "an error")
    for prefix in transcript.spec.error_prefixes:
        if text.startswith(prefix) and transcript.answer.is_one_piece:
            raise _quoting(text.removeprefix(prefix))
    if transcript.stop_reason in _EARLY_STOPS and not (text or transcript.answer.pictures):
        raise CutShort(_EARLY_STOPS[transcript.stop_reason])


def says_signed_out(transcript: Transcript) -> bool:
    try:
        check_answer(transcript)
    except RuntimeFailure as failure:
        return isinstance(failure, NotSignedIn)
    return False


def with_stop_reason(text: str, reason: str) -> str:
    """Words that were cut off must not pass for a whole answer."""
    why = _EARLY_STOPS.get(reason)
    return f"{text}\n\n(Cut short: {why})" if why else text


def _quoting(words: str) -> RuntimeFailure:
    quoted = f"my runtime reported “{one_line(words, 400)}”."
    if _LIMIT.search(words) and not _FULL_CONTEXT.search(words):  # Waiting does not empty that.
        return ProviderLimit(quoted)
    if _BAD_KEY.search(words):
        return NotSignedIn(quoted if "Check the key" in words else f"{quoted} {_SIGN_IN}", words)
    return RuntimeFailure(quoted)


def would_not_start(error: OSError) -> RuntimeFailure:
    return RuntimeFailure(
        f"my runtime would not start ({error.strerror}). Check that it is installed, "
        "and that my folder is there."
    )
