"""The network side: the WebSocket, HTTP routes, TLS and authentication."""
