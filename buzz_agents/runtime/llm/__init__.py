"""Requests to a language model: retries in `client`, and a module for each provider API."""
