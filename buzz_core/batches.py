"""Cut a sequence into batches. `itertools.batched` needs Python 3.12, and gives only tuples."""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

S = TypeVar("S", bound=Sequence[Any])


def batched(items: S, size: int) -> list[S]:
    return [cast(S, items[start : start + size]) for start in range(0, len(items), size)]
