"""Agents on other machines: a provider deploys one, and then the relay is the only link."""
