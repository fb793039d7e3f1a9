"""A runtime or a hook in its sandbox, with the proxy and the signer that serve it."""
