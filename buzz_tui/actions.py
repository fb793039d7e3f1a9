"""The one table of what a user can do. Keys, palette, slash commands, help and docs read it.

To add a command, add a row to `GROUPS`, and write `def NAME(room: Room, argument: str)` in the
module of `buzz_tui.commands` that the group is named after. `commands/workflows.py` is one.

To add a screen, put it in the folder of `buzz_tui.screens` for its subject, as a subclass of
`Listing`, `Form` or `Overlay` from `screens.common`. Open it from a command with
`room.app.push_screen`. `screens/channels/browser.py` is a short one. Every `.tcss` in `styles/`, at
the repository's root, is loaded. Then `make keys` updates the manual.
"""

import msgspec


class Action(msgspec.Struct, frozen=True):
    name: str
    """The slash command, its name in the settings, and the function that does it."""
    summary: str
    key: str = ""
    """The default; `settings.key_of` gives the one in force."""
    argument: str = ""
    """What may follow the slash command. Without it, a list or a form asks."""

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.argument}".strip()


# By the module of `buzz_tui.commands` that holds their functions.
GROUPS = {
    "navigation": (
        Action("jump", "Jump to a channel or a person", "ctrl+k"),
        Action("unread", "Go to the next unread channel", "ctrl+l"),
        Action("inbox", "Open the inbox", "ctrl+y"),
        Action("thread", "Open the latest or selected thread", "ctrl+t"),
        Action("search", "Search messages", "ctrl+f", "WORDS"),
        Action("browse", "Browse all channels"),
    ),
    "channels": (
        Action("canvas", "Open the channel's canvas", "ctrl+o"),
        Action("channel", "Create a channel or a forum", "ctrl+n", "NAME"),
        Action("configure", "Change the channel's settings"),
        Action("topic", "Set the channel's topic", argument="TEXT"),
        Action("mute", "Mute or unmute the channel"),
        Action("join", "Join the channel"),
        Action("leave", "Leave the channel, or hide a DM"),
        Action("archive", "Archive or unarchive the channel"),
        Action("destroy", "Delete the channel"),
    ),
    "writing": (
        Action("attach", "Attach a file", argument="PATH"),
        Action("editor", "Write in $EDITOR", "ctrl+x"),
        Action("newline", "Start a new line", "ctrl+j"),
        Action("unsent", "Recover a refused message"),
    ),
    "people": (
        Action("dm", "Write directly to one or more people", argument="NAME, …"),
        Action("members", "List the channel's members and roles"),
        Action("add", "Add a person or agent to the channel", argument="NAME"),
        Action("people", "List everyone in the workspace"),
        Action("profile", "Edit your name, profile and status"),
        Action("status", "Set your status", argument="TEXT"),
    ),
    "agents": (
        Action("agents", "Watch and manage your agents", "f2"),
        Action("agent", "Create an agent in this channel", "ctrl+g", "NAME"),
        Action("review", "Review a request, or unblock an agent", "ctrl+r"),
        Action("start", "Start one of your agents", argument="NAME"),
        Action("stop", "Stop one of your agents", argument="NAME"),
    ),
    "sessions": (
        Action("model", "Switch your agent's model here", argument="NAME"),
        Action("effort", "Set how hard your agent thinks here", argument="LEVEL"),
        Action("mode", "Switch your agent's mode here", argument="NAME"),
        Action("plan", "Turn your agent's plan mode on or off"),
    ),
    "sign_in": (Action("login", "Sign in to an agent's runtime", argument="NAME"),),
    "jobs": (
        Action("jobs", "List the jobs here in full"),
        Action("cancel", "Cancel a job, or an agent's turn", "f8"),
    ),
    "studio": (
        Action("studio", "Design, import and sync a project's agents", "f3", "FOLDER"),
        Action("design", "Design an agent with AI"),
    ),
    "workflows": (Action("workflows", "List, edit and run the channel's workflows"),),
    "code": (Action("code", "Open repositories, issues and pull requests", "f4"),),
    "workspace": (
        Action("invite", "Invite someone to the workspace"),
        Action("share", "Let other machines reach your workspace"),
        Action("relays", "Switch to another relay, or join one", argument="URL"),
        Action("backup", "Back up your secret key"),
        Action("restore", "Import a secret key"),
    ),
    "window": (
        Action("settings", "Change the theme, alerts and keys"),
        Action("commands", "Search these commands", "ctrl+p"),
        Action("help", "Show keys and commands", "f1"),
        Action("quit", "Quit; agents keep running", "ctrl+q"),
    ),
}
ACTIONS = tuple(action for group in GROUPS.values() for action in group)
BY_NAME = {action.name: action for action in ACTIONS}
IN_ANY_TEXT_BOX = ("editor", "newline")
"""The text box handles these keys itself, so that they stay in order with what is typed."""

# Each is a method of `commands.message.MessageActions`.
ON_MESSAGE = (
    Action("reply", "Reply in its thread", "enter"),
    Action("react", "React, or take a reaction back", "+"),
    Action("edit", "Edit it", "e"),
    Action("delete", "Delete it", "d"),
    Action("copy", "Copy its text", "c"),
    Action("links", "Open its issue or pull request, or its links", "o"),
    Action("save", "Save its files", "s"),
    Action("author", "Open its author", "a"),
    Action("trail", "List all that its author has signed", "t"),
    Action("whole", "Show its whole text, as it was typed", "w"),
    Action("inspect", "Inspect its signed event", "v"),
    Action("upvote", "Vote it up, in a forum", "u"),
    Action("downvote", "Vote it down, in a forum", "-"),
)

WRITING_KEYS = (
    ("enter", "Send"),
    ("@  #  :  /", "Complete a member, channel, emoji or command"),
    ("up", "Select a message"),
    ("pgup  pgdn", "Scroll the messages"),
    ("tab", "Complete a path for your agent, or move between panes"),
    ("esc", "Go back, or close the thread"),
)

MOVING_KEYS = (
    ("j  k", "Down, up; the arrows too"),
    ("g  G", "First, last"),
    ("ctrl+d  ctrl+u", "Half a page down, up"),
    ("h  l", "The pane to the left, right"),
    ("i  esc", "Write"),
    ("/  :  ?", "Search, commands, help"),
)
FIXED_LETTERS = frozenset("jkgGhli/:?")

AGENT_COMMANDS = (
    ("!cancel", "End its turn in this channel"),
    ("!rotate", "Start a fresh session in this channel"),
    ("!resume", "Go on after a pause or a limit"),
    ("!shutdown", "Stop it until you start it again"),
)
