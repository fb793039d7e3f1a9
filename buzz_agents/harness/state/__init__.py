"""What outlasts a process: the ledger, the checkpoint and the lease."""
