"""Providers: programs that start an agent on another machine, on Buzz's provider protocol."""
