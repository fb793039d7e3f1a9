"""The HTTP routes of hosted repositories. `relay.git` does their work on disk."""
