"""Profiles, audit trails and invites."""
