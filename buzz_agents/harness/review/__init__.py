"""What follows a task's turns: checks, reviewers' comments, landing, and its pull request."""
