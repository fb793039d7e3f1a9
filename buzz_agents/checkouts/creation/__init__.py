"""Make a checkout's folder and fill it."""
