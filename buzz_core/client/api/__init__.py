"""One-shot requests to a relay, with a module for each subject."""
