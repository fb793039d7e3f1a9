"""The programs with no screen: the agent harness, its tools, `buzz`, and their launcher."""
