"""Work that time sets off: expiry, timeouts and erasure."""
