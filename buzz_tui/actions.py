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
        Action("jump", "Jump to a channel, a person or a task", "ctrl+k"),
        Action("unread", "Go to the next unread channel", "ctrl+l"),
        Action("thread", "Open the latest or selected thread", "ctrl+t"),
        Action("search", "Search messages and tasks", "ctrl+f", "WORDS"),
        Action("browse", "Browse all channels"),
        Action("goto", "Follow a link to a message", argument="LINK"),
    ),
    "inbox": (
        Action("inbox", "List what needs you, in every workspace", "ctrl+y"),
        Action("remind", "Set a reminder", argument="WHEN TEXT"),
        Action("notify", "Choose how you are told while away"),
    ),
    "channels": (
        Action("canvas", "Open the channel's canvas", "ctrl+o"),
        Action("channel", "Create a channel or a forum", "ctrl+n", "NAME"),
        Action("configure", "Change the channel's settings"),
        Action("topic", "Set the channel's topic", argument="TEXT"),
        Action("mute", "Mute or unmute the channel"),
        Action("star", "Star or unstar the channel"),
        Action("section", "Move the channel to a section", argument="NAME"),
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
    "moderation": (
        Action("report", "Report a person to the workspace's admins", argument="NAME"),
        Action("moderation", "Act on reports; time out or ban someone"),
        Action("icon", "Set or clear the workspace's icon", argument="PATH"),
    ),
    "agents": (
        Action("agents", "Watch and manage your agents", "f2"),
        Action("agent", "Create an agent in this channel", "ctrl+g", "NAME"),
        Action("review", "Review a request, or unblock an agent", "ctrl+r"),
        Action("rules", "List and revoke what agents may do without asking", argument="NAME"),
        Action("start", "Start one of your agents", argument="NAME"),
        Action("stop", "Stop one of your agents", argument="NAME"),
    ),
    "tasks": (
        Action("tasks", "List your tasks, by what needs you first", "f5"),
        Action("new", "Begin another task, in a DM with your agent"),
    ),
    "task": (
        Action("diff", "Review the task's diff", "d"),
        Action("land", "Land it on a branch, or as a pull request", "L"),
        Action("checks", "Read the task's checks, or run them", "C"),
        Action("fix", "Send failed checks and comments to the agent", "F"),
        Action("revert", "Take back the task's landing", "R"),
        Action("undo", "Take back the task's last turn", "u"),
        Action("redo", "Restore the turn that was taken back", "r"),
        Action("discard", "Discard the task and its changes", "x"),
        Action("shell", "Open a shell in the task's sandbox", "$"),
        Action("open", "Open the task's files in your editor", "E"),
        Action("forward", "Forward a port of the task's", "f", "PORT"),
        Action("readers", "Share the task, or stop sharing it", "S"),
        Action("compare", "Compare two agents or models on a task", "=", "REQUEST"),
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
    "huddles": (
        Action("huddle", "Start or join a huddle, or show it", "f7"),
        Action("talk", "Talk for as long as the key is held", "f9"),
        Action("mic", "Open or mute your microphone", "f12"),
        Action("say", "Have a text spoken in the huddle", argument="TEXT"),
        Action("captions", "Turn captions on or off"),
        Action("call", "Add one of your agents to the huddle", argument="NAME"),
        Action("hangup", "Leave the huddle"),
        Action("transcript", "Keep a huddle's transcript, or have it summarised"),
        Action("devices", "Choose and test a microphone and a speaker"),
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
        Action("relays", "Switch to another workspace, or join one", "f6", "URL"),
    ),
    "key": (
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
ON_TASK = GROUPS["task"]
"""Their keys are letters, which work in a task's timeline and in the list of tasks."""
ANYWHERE = tuple(action for action in ACTIONS if action not in ON_TASK)
ON_ANY_SCREEN = ("talk", "mic", "quit")
"""The app handles these keys, so that they work over a review or a form too."""
ON_ANY_LIST = ("inbox", "tasks")
"""These keys also work on a full-screen list, which they close."""
IN_ANY_TEXT_BOX = ("editor", "newline")
"""The text box handles these keys itself, so that they stay in order with what is typed."""

# Each is a method of `commands.message.MessageActions`.
ON_MESSAGE = (
    Action("reply", "Reply in its thread", "enter"),
    Action("react", "React, or take a reaction back", "+"),
    Action("edit", "Edit it", "e"),
    Action("delete", "Delete it", "d"),
    Action("copy", "Copy its text", "c"),
    Action("link", "Copy a link to it", "y"),
    Action("mark", "Mark it and all after it unread", "m"),
    Action("links", "Open its issue or pull request, or its links", "o"),
    Action("save", "Save its files", "s"),
    Action("later", "Be reminded of it later", "z"),
    Action("author", "Open its author", "a"),
    Action("trail", "List all that its author has signed", "t"),
    Action("whole", "Show its whole text, as it was typed", "w"),
    Action("inspect", "Inspect its signed event", "v"),
    Action("flag", "Report it to the workspace's admins", "!"),
    Action("upvote", "Vote it up, in a forum", "u"),
    Action("downvote", "Vote it down, in a forum", "-"),
)

REVIEW_KEYS = (
    ("r", "comment", "Comment on the lines, or reply"),
    ("v", "select", "Select several lines"),
    ("x", "resolve", "Resolve, reopen or drop a comment"),
    ("D", "delete", "Delete a comment that you have sent"),
    ("S", "send", "Send your comments, or a verdict"),
    ("a", "approve", "Approve"),
    ("C", "checks", "Read a task's checks"),
    ("L", "finish", "Land a task, or merge a pull request"),
    ("space", "tick", "Tick the file off, and go to the next"),
    ("n", "step(1)", "Next file"),
    ("p", "step(-1)", "Previous file"),
    ("f", "files", "Find a file"),
    ("N", "jump(1)", "Next comment"),
    ("P", "jump(-1)", "Previous comment"),
    ("e", "expand(False)", "Show more lines around this change"),
    ("E", "expand(True)", "Show the whole file"),
    ("w", "since", "Show all, or only what is new to you"),
    ("s", "split", "Side by side, or in one column"),
    ("u", "update", "Load the latest version"),
    ("m", "more", "Show more of a large diff"),
    ("c", "copy", "Copy a command that fetches the change"),
)
"""Each with the action of `screens.review.screen.ReviewScreen` that it runs."""

STEP_KEYS = (
    ("enter", "Open its output or diff, or close it"),
    ("w", "Show the whole of a failure's output"),
    ("c", "Copy it, with its output or diff"),
)

WRITING_KEYS = (
    ("enter", "Send"),
    ("@  #  :  /", "Complete a member, channel, emoji or command"),
    ("up", "Select a message"),
    ("pgup  pgdn", "Scroll the messages"),
    ("tab", "Complete a path, or move between panes"),
    ("esc", "Go back, or close the thread"),
)

APPROVAL_KEYS = (
    ("space", "Show the next page"),
    ("y", "Allow it once, after all of it was shown"),
    ("t", "Allow the like in this thread"),
    ("a", "Always allow this agent the like; /rules revokes"),
    ("n", "Deny it"),
    ("tab", "Deny it with a reason, or add a note for a workflow"),
    ("esc", "Decide later"),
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
    ("!cancel", "End its turn in this thread, or in all of the channel"),
    ("!rotate", "Start a fresh session there"),
    ("!resume", "Go on after a pause or a limit"),
    ("!shutdown", "Stop it until you start it again"),
)
