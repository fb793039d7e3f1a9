"""The single writer, and the contexts that policy and effects work with."""
