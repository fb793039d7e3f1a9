"""A module for each file format. `personas.files` chooses among them."""
