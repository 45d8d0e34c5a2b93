"""SNMP sessions on pysnmp."""
