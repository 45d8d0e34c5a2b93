"""The `snmp:` section."""
