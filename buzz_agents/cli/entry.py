"""Where `buzz` starts. A prompt asks for the count at every line, so that loads almost nothing."""

import sys


def main() -> None:
    if sys.argv[1:] == ["--as-me", "inbox", "--count"]:
        from buzz_agents.watcher.folder import live_count
        from buzz_core.local.files import home

        if (count := live_count(home())) is not None:
            print(count)
            return
    from buzz_agents.cli import main as command

    command.main()
