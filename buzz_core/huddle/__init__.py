"""Taking part in a huddle. `Call` runs in the program, and `audio/` in a process of its own."""
