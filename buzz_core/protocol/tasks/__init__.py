"""A thread's task: its record, diff and activity. All are NIP-78 data that its agent signs."""
