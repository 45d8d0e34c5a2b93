"""The objects that are read, by number: no MIB file is loaded at run time."""

SYS_DESCR = "1.3.6.1.2.1.1.1.0"
SYS_OBJECT_ID = "1.3.6.1.2.1.1.2.0"
SYS_UPTIME = "1.3.6.1.2.1.1.3.0"
SYS_NAME = "1.3.6.1.2.1.1.5.0"
IF_NUMBER = "1.3.6.1.2.1.2.1.0"
IF_TABLE_LAST_CHANGE = "1.3.6.1.2.1.31.1.5.0"

NET_SNMP_ON_LINUX = "1.3.6.1.4.1.8072.3.2.10"
"""A value of sysObjectID."""

OPER_DOWN = 2
"""A value of ifOperStatus."""

_IF = "1.3.6.1.2.1.2.2.1"
_IFX = "1.3.6.1.2.1.31.1.1.1"

IF_DESCR = f"{_IF}.2"
IF_SPEED = f"{_IF}.5"
IF_OPER_STATUS = f"{_IF}.8"
IF_NAME = f"{_IFX}.1"
IF_HIGH_SPEED = f"{_IFX}.15"
IF_ALIAS = f"{_IFX}.18"
IF_DISCONTINUITY_TIME = f"{_IFX}.19"

# Each pair is (in, out).
OCTETS = f"{_IF}.10", f"{_IF}.16"
UCAST_PKTS = f"{_IF}.11", f"{_IF}.17"
NUCAST_PKTS = f"{_IF}.12", f"{_IF}.18"
DISCARDS = f"{_IF}.13", f"{_IF}.19"
ERRORS = f"{_IF}.14", f"{_IF}.20"
MULTICAST_PKTS = f"{_IFX}.2", f"{_IFX}.4"
BROADCAST_PKTS = f"{_IFX}.3", f"{_IFX}.5"
HC_OCTETS = f"{_IFX}.6", f"{_IFX}.10"
HC_UCAST_PKTS = f"{_IFX}.7", f"{_IFX}.11"
HC_MULTICAST_PKTS = f"{_IFX}.8", f"{_IFX}.12"
HC_BROADCAST_PKTS = f"{_IFX}.9", f"{_IFX}.13"

_EXTEND_NAME = b"countermon-guests"
_EXTEND_INDEX = ".".join(map(str, (len(_EXTEND_NAME), *_EXTEND_NAME)))
GUESTS_EXIT_CODE = f"1.3.6.1.4.1.8072.1.3.2.3.1.4.{_EXTEND_INDEX}"  # nsExtendResult
GUESTS_LINES = f"1.3.6.1.4.1.8072.1.3.2.4.1.2.{_EXTEND_INDEX}"  # nsExtendOutLine
