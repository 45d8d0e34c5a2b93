"""The columns of a log of recorded readings."""

from countermon.core.reading import COUNTERS, Hints

BYTE_COLUMNS = ("rx_bytes", "tx_bytes")
FIRST_COUNTERS = (*BYTE_COLUMNS, "rx_packets", "tx_packets")
TEXT_HINTS = frozenset(["boot_id", "byte_columns", "packet_columns"])

WRITTEN_COUNTERS = (*FIRST_COUNTERS, *(name for name in COUNTERS if name not in FIRST_COUNTERS))
WRITTEN_COLUMNS = ("time", "device", *WRITTEN_COUNTERS, *Hints._fields)

TIME_COLUMNS = ("time", "date")
"""Either may hold the whole time. A file with both has the date in one and the clock in one."""

PORT_COLUMNS = ("host", "device", "ifDescr")
"""Together they say whose counters a row holds."""

_OTHER_NAMES = {
    "time": "timestamp unix_time epoch datetime time_utc time_s ts time_ms time_us time_ns "
    "timestamp_ms timestamp_us timestamp_ns",
    "device": "interface iface ifname dev nic interface_name device_name port_name",
    "host": "hostname agent_host instance host_name sysName server node",
    "rx_bytes": "bytes_rx receive_bytes received_bytes in_octets ifHCInOctets ifInOctets "
    "bytes_recv recv_bytes bytes_received bytes_in in_bytes rx_octets ibytes",
    "tx_bytes": "bytes_tx transmit_bytes sent_bytes out_octets ifHCOutOctets ifOutOctets "
    "bytes_sent bytes_out out_bytes tx_octets obytes",
    "rx_packets": "packets_rx rx_pkts receive_packets received_packets packets_recv",
    "tx_packets": "packets_tx tx_pkts transmit_packets sent_packets packets_sent",
    "rx_errors": "errin receive_errs",
    "tx_errors": "errout transmit_errs",
    "rx_dropped": "dropin receive_drop",
    "tx_dropped": "dropout transmit_drop",
}
COLUMNS = {
    name: _OTHER_NAMES.get(name, "").split()
    for name in (*WRITTEN_COLUMNS, "date", "host", "ifDescr")
}
