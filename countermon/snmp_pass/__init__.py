"""Corrected ifHC columns for the host's own snmpd."""
