"""Readings from files in sysfs."""
