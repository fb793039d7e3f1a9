"""What the client keeps on disk, besides its settings."""
