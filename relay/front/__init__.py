"""What faces the network: the socket, the HTTP routes, and the logins and limits on both."""
