"""Checking the relay's posts against what members signed."""
