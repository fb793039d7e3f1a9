"""`buzz-agent`, our own ACP runtime, and the scripted one of the demo."""
