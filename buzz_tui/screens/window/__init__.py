"""Screens about the app itself: welcome, help and settings."""
