"""Workflow definitions in Buzz's YAML: parsing, templates and verification. No I/O."""
