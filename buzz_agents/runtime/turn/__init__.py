"""One turn of the built-in runtime. Start at `loop`."""
