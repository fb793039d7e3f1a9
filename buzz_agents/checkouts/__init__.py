"""A private copy of the owner's project for each task, with its snapshots. All of it blocks."""
