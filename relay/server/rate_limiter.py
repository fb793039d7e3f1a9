"""Token buckets, one for each key."""

import math
import time
from collections import OrderedDict

from relay.refusal import rate_limited

_MAX_KEYS = 50_000


class RateLimiter:
    def __init__(self, per_second: float, burst: float) -> None:
        self._interval = 1 / per_second
        self._allowance = burst / per_second
        self._full_at: OrderedDict[str, float] = OrderedDict()

    def spend(self, key: str) -> None:
        now = time.monotonic()
        full_at = max(self._full_at.get(key, now), now) + self._interval
        if (wait := full_at - now - self._allowance) > 1e-6:
            raise rate_limited(f"quota exceeded; retry in {math.ceil(wait)}s")
        self._full_at[key] = full_at
        self._full_at.move_to_end(key)
        if len(self._full_at) > _MAX_KEYS:
            self._full_at.popitem(last=False)
