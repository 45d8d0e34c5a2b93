"""Readings of this host's interfaces."""
