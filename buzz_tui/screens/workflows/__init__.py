"""The workflows of a channel: their list, editor, runs and secrets."""
