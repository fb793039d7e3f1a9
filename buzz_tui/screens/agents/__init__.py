"""My agents: their list, forms, memory and drafts."""
