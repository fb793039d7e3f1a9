"""Queries and live delivery, under one visibility rule."""
