"""The connections to a relay: HTTP and WebSocket, with their errors and retries."""
