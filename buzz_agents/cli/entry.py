"""Where `buzz` starts. It loads almost nothing for a prompt's count, or to hand a command over."""

import gc
import sys

from buzz_agents.cli import hand_over

_OBJECTS_BEFORE_COLLECTING = 100_000
"""More than its imports make, none of which is garbage."""


def main() -> None:
    if sys.argv[1:] == ["--as-me", "inbox", "--count"]:
        from buzz_agents.watcher.folder import live_count
        from buzz_core.local.files import home

        if (count := live_count(home())) is not None:
            print(count)
            return
    if (code := hand_over.run(sys.argv[1:])) is not None:
        sys.exit(code)
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
    from buzz_agents.cli import main as command

    try:
        command.main()
    finally:
        gc.freeze()  # Collecting as Python exits would take a tenth of a command's time.
