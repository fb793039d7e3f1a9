"""From flags, variables and a persona to the harness's configuration."""
