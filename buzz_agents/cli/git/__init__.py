"""What the `repos`, `issues`, `patches` and `pr` groups are built from."""
