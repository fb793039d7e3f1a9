"""A refused request, in the form that Buzz's clients expect: a fixed prefix and a reason."""

from functools import partial

BANNED = "you are banned from this community"


class Refusal(Exception):
    def __init__(self, prefix: str, reason: object) -> None:
        super().__init__(f"{prefix}: {reason}")
        self.prefix = prefix
        self.reason = str(reason)


auth_required = partial(Refusal, "auth-required")
blocked = partial(Refusal, "blocked")
conflict = partial(Refusal, "conflict")
duplicate = partial(Refusal, "duplicate")
error = partial(Refusal, "error")
forbidden = partial(Refusal, "forbidden")
invalid = partial(Refusal, "invalid")
rate_limited = partial(Refusal, "rate-limited")
restricted = partial(Refusal, "restricted")
