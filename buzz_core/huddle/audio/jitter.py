"""Even out the arrival of one sender's audio, and mix all senders."""

import threading
from collections import deque
from collections.abc import Hashable

import numpy as np

from buzz_core.huddle.audio.codec import AUDIBLE, FRAME, SILENCE, Samples, level_of

# In frames of 20 ms.
_MIN_DELAY, _FIRST_DELAY, _MAX_DELAY = 2, 3, 10
_MAX_HELD = 25
_STEADY = 500


class JitterBuffer:
    """Its delay grows when audio comes too late, and shrinks again while none does."""

    def __init__(self) -> None:
        self.delay = _FIRST_DELAY
        self._frames: deque[Samples] = deque(maxlen=_MAX_HELD)
        self._rest = SILENCE[:0]
        self._is_playing = False
        self._waited = self._played = 0
        self._missed: int | None = None
        """How many frames it has had nothing to play, since it last ran empty."""

    @property
    def is_idle(self) -> bool:
        return not self._frames and (self._missed or 0) > _STEADY

    def put(self, samples: Samples) -> None:
        if self._missed is not None and self._missed <= _MAX_DELAY:  # Longer is a pause.
            self.delay = min(self.delay + self._missed, _MAX_DELAY)
        self._missed = None
        samples = np.concatenate((self._rest, samples))
        whole = len(samples) - len(samples) % FRAME
        self._frames.extend(samples[:whole].reshape(-1, FRAME))
        self._rest = samples[whole:]

    def take(self) -> Samples | None:
        frames = self._frames
        if not frames:
            if self._is_playing or self._missed is not None:
                self._missed = (self._missed or 0) + 1
            self._is_playing, self._waited, self._played = False, 0, 0
            return None
        if not self._is_playing:
            self._waited += 1
            if self._waited < self.delay and len(frames) < self.delay:
                return None
            self._is_playing = True
        self._played += 1
        if self._played % _STEADY == 0:
            self.delay = max(self.delay - 1, _MIN_DELAY)
        while len(frames) > self.delay and level_of(frames[0]) < AUDIBLE:
            frames.popleft()  # It catches up in pauses, where nobody hears that.
        if len(frames) > _MAX_DELAY and self._played % 5 == 0:
            frames.popleft()  # A noisy sender has no pauses.
        return frames.popleft()


class Mixer:
    """The socket's thread puts audio in, and the speaker's takes it out."""

    def __init__(self) -> None:
        self._buffers: dict[Hashable, JitterBuffer] = {}
        self._own: deque[Samples] = deque()
        self._lock = threading.Lock()

    def put(self, sender: Hashable, samples: Samples) -> None:
        with self._lock:
            self._buffers.setdefault(sender, JitterBuffer()).put(samples)

    def play(self, frames: list[Samples]) -> None:
        """Add a sound of this process's own."""
        self._own = deque(frames)

    def take(self) -> Samples:
        with self._lock:
            self._buffers = {x: y for x, y in self._buffers.items() if not y.is_idle}
            taken = [each.take() for each in self._buffers.values()]
        own = self._own
        frames = [x for x in taken if x is not None] + ([own.popleft()] if own else [])
        total = np.sum([SILENCE, *frames], axis=0, dtype=np.int32)
        mixed: Samples = np.clip(total, -32768, 32767).astype(np.int16)
        return mixed
