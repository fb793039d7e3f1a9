"""Listing, installing and copying skills."""
