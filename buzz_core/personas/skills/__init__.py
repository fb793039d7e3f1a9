"""Installing and copying skills, and finding what one can do."""
