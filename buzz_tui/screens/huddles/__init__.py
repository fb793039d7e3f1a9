"""The choice and test of sound devices."""
