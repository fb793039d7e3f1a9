"""What all commands share: the connection, input and output."""
