"""Writing a project's agents as each coding tool's own files."""
