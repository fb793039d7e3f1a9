"""What agents and their owners publish: directory records, jobs, approvals and memory."""
