"""Facts about counters and packets that the rules rest on."""

from countermon.core.reading import SECOND_NS

NARROW_BITS = 32
WIDE_BITS = 64
NARROW_MODULUS = 1 << NARROW_BITS

MOST_QUEUES = 16
"""Assumed when nothing gives the count: twice the most that netback makes by default."""

SMALLEST_PACKET_BYTES = 14
"""An Ethernet header."""

LARGEST_PACKET_BYTES = 65_550
"""An offloaded frame with its header. The MTU bounds nothing."""

ETHERNET_FRAME_BYTES = 1514
"""Any link may begin to carry packets of this size, whatever it carried before."""

SKEW_NS = SECOND_NS // 20
MOST_SKEW_BYTES = NARROW_MODULUS // 16
"""Bytes and packets are read one after the other, so one may run this far ahead."""

LONGEST_CACHE_NS = 31 * SECOND_NS
"""net-snmp 5.3 repeats a value for 30 s, 5.5 for 15 s, and later ones for 3 s."""

LATE_VALUE_NS = 3 * SECOND_NS
"""A value may be this much older than its time stamp, so a step may hold that much more."""

TOP_VALUES = frozenset(
    [(1 << bits) - 1 for bits in (31, 63, WIDE_BITS)]
    + [queues * (NARROW_MODULUS - 1) for queues in range(1, MOST_QUEUES + 1)]
)
"""Where a counter, or a sum of them, stops if it does not wrap. A failed read may give one too."""

UNREACHABLE_VALUE = 1 << 63
"""Counting this far takes 93 years at 25 Gbit/s."""

FASTEST_BYTES_PER_NS = 500
"""4 Tbit/s. No readings prove more than this, whatever `max_rate` is."""

HINT_LEAD_NS = 2 * SECOND_NS
"""netback's carrier changes up to 120 ms before it zeroes the counters."""
