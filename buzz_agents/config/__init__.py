"""An agent's settings and the known runtimes, shared by the harness, hosting and the backends."""
