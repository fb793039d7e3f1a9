"""Repositories, their issues, patches and pull requests, and the review of a diff."""
