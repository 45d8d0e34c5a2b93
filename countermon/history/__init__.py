"""Readings that were recorded earlier."""
