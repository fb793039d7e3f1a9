"""A project's `.agent-teams/` folder: its specs, teams and context packs."""
