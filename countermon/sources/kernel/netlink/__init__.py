"""Readings from the kernel's routing netlink."""
