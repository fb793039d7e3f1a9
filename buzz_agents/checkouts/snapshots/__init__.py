"""A task's snapshots: take, compare, merge and restore them."""
