"""Repositories and their tickets (NIP-34)."""
