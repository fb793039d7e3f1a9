"""Each provider's wire format, spoken through its vendor's SDK."""
