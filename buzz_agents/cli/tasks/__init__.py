"""The parts of `buzz tasks`: finding a task, showing it, and controlling it."""
