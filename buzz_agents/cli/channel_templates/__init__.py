"""`buzz channels create --template`."""
