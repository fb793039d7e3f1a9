"""The audio process: the socket, Opus, sound devices and voice detection."""
