"""Keeps the daemon's state on disk, and brings it back."""
