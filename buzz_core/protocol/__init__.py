"""Buzz's nouns. Each module builds, parses and queries one; no other code names a kind or tag."""
