"""The one table of what a user can do. Keys, palette, slash commands, help and docs read it."""

from dataclasses import dataclass

from textual.binding import Binding


@dataclass(frozen=True)
class Action:
    name: str
    """The room's `action_<name>` method, and the slash command."""
    summary: str
    key: str = ""
    argument: str = ""
    """What the slash command needs after it."""

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.argument}".strip()


ACTIONS = (
    Action("jump", "Jump to a channel", "ctrl+k"),
    Action("unread", "Go to the next unread channel", "ctrl+l"),
    Action("thread", "Open the latest or selected thread", "ctrl+t"),
    Action("search", "Search messages", "ctrl+f"),
    Action("dm", "Write directly to one or several people", argument="NAME, …"),
    Action("canvas", "Open the channel's canvas", "ctrl+o"),
    Action("channel", "Create a channel", "ctrl+n"),
    Action("agent", "Create an agent in this channel", "ctrl+g"),
    Action("review", "Review what an agent asks to do", "ctrl+r"),
    Action("topic", "Set the channel's topic", argument="TEXT"),
    Action("add", "Add a person or agent to the channel", argument="NAME"),
    Action("leave", "Leave the channel, or hide a direct message"),
    Action("unsent", "Recover a message whose channel is gone"),
    Action("start", "Start one of your agents", argument="NAME"),
    Action("stop", "Stop one of your agents", argument="NAME"),
    Action("commands", "Search these commands", "ctrl+p"),
    Action("help", "Show keys and commands", "f1"),
    Action("quit", "Quit; agents keep running", "ctrl+q"),
)
BY_NAME = {action.name: action for action in ACTIONS}

ON_MESSAGE = (
    Action("reply", "Reply in its thread", "enter"),
    Action("react", "React, or take a reaction back", "+"),
    Action("edit", "Edit it", "e"),
    Action("delete", "Delete it", "d"),
    Action("author", "List what its author has written", "a"),
    Action("copy", "Copy its text", "c"),
)

WRITING_KEYS = (
    ("enter", "Send"),
    ("ctrl+j", "New line"),
    ("@", "Mention a member; tab completes"),
    (":", "Name an emoji, as in :tada"),
    ("up", "Select a message"),
    ("tab", "Move between panes"),
    ("esc", "Go back, or close the thread"),
)

AGENT_COMMANDS = (
    ("!cancel", "End its turn in this channel"),
    ("!rotate", "Start a fresh session in this channel"),
    ("!shutdown", "Stop it until you start it again"),
)


def bindings() -> list[Binding]:
    # With priority, since the composer has its own ideas about several of these keys.
    return [
        Binding(action.key, action.name, action.summary, id=action.name, priority=True)
        for action in ACTIONS
        if action.key
    ]


def hint(name: str, label: str = "") -> tuple[str, str]:
    """Return an action's key and a word for it, for the bar at the bottom."""
    return BY_NAME[name].key.replace("ctrl+", "^"), label or name
