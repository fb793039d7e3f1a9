"""`buzz-acp`: turns mentions into prompts for an ACP runtime."""
