"""Workflows. Each step is committed together with what it does, so none happens twice."""
