"""Tasks that run beside a community, and react to its writes."""
