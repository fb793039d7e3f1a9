"""Buzz's event formats. Each module builds, parses and queries one; no other code names a tag."""
