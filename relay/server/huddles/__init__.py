"""Huddles' audio. The relay forwards each Opus frame as it is, and stores none."""
