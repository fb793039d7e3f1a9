"""The agent studio: a project's specs, the wizard, sync, import and export."""
