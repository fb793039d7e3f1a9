"""The demo's ACP runtime. No model is behind it, but its edits and commands are real."""
