"""Findings and remedies, and their text, JSON, Nagios and plot forms."""
