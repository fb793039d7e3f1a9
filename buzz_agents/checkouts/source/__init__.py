"""Read the owner's project, and decide what a checkout gets from it."""
