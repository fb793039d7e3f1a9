"""Agents as files: one model, a module for each format, and sync to the coding tools."""
