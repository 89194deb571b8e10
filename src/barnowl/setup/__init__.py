"""Checking and calibrating an array."""
