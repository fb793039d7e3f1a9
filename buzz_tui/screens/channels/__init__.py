"""The channel browser, channel forms and the canvas."""
