"""The numbers that an agent reports, in ranges that any reader can add up and show."""

from typing import Annotated

import msgspec

MAX_COUNT = 2**50
_MAX_SECONDS = 2**35  # About the year 3000. A `datetime` ends with 9999.

Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_COUNT)]
Seconds = Annotated[int, msgspec.Meta(ge=0, le=_MAX_SECONDS)]
Milliseconds = Annotated[int, msgspec.Meta(ge=0, le=_MAX_SECONDS * 1000)]
Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]


def is_in_range(number: float) -> bool:
    """False for NaN too."""
    return 0 <= number <= MAX_COUNT
