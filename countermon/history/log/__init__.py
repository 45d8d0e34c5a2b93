"""Logs of readings, as CSV."""
