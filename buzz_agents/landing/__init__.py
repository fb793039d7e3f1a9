"""Turn a task's snapshot into a commit of its owner's, and check a commit's receipt."""
