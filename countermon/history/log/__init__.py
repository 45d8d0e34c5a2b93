"""Logs of readings, as tables and as the output of other programs."""
