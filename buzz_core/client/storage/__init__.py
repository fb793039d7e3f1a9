"""What a client keeps on disk: the cache and the outbox."""
