"""Work on diffs and on what reviewers have said of them. No I/O."""
