"""Background tasks: channel expiry, job timeouts and erasure."""
