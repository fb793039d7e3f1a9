"""A no, in the words that Buzz's clients expect: a machine-readable prefix and a reason."""


class Refusal(Exception):
    @property
    def prefix(self) -> str:
        return str(self).partition(":")[0]


def invalid(reason: object) -> Refusal:
    return Refusal(f"invalid: {reason}")


def restricted(reason: str) -> Refusal:
    return Refusal(f"restricted: {reason}")


def duplicate(reason: str) -> Refusal:
    return Refusal(f"duplicate: {reason}")


def conflict(reason: str) -> Refusal:
    return Refusal(f"conflict: {reason}")


def auth_required(reason: str) -> Refusal:
    return Refusal(f"auth-required: {reason}")


def error(reason: str) -> Refusal:
    return Refusal(f"error: {reason}")
