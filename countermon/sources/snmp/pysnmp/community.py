"""SNMPv1 and v2c on pysnmp's message API, which needs no engine and loads no MIB."""

from typing import Any

from pyasn1.codec.ber import decoder, encoder

from countermon.sources.snmp.pysnmp.base import PysnmpSession
from countermon.sources.snmp.session import Refused, no_answer


class CommunitySession(PysnmpSession):
    async def _exchange(self, pdu: Any) -> Any:
        api = self._api
        message = api.Message()
        api.apiMessage.set_defaults(message)
        api.apiMessage.set_community(message, self._target.auth.community.reveal().encode())
        api.apiMessage.set_pdu(message, pdu)
        deadline = self._send(encoder.encode(message))
        while (datagram := await self._receive(deadline)) is not None:
            try:
                reply = api.apiMessage.get_pdu(decoder.decode(datagram, api.Message())[0])
                if reply.isSameTypeWith(api.GetResponsePDU()) and reply[0] == pdu[0]:
                    return reply
            except Exception:  # pyasn1 raises more than its own errors, and quotes the community
                raise Refused(f"{self._target.address} sends replies that are not SNMP") from None
        raise no_answer(self._target)
