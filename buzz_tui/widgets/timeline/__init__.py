"""The timeline: one widget that draws cached lines, not a widget per message."""
