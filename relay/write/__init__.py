"""The single writer, and the context that it gathers for policy and effects."""
