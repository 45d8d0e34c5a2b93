"""Basic auth against bcrypt hashes, at the cost of one hash for each new password."""

import base64
import hashlib
import os
import time
from collections.abc import Mapping

import bcrypt

from countermon.web.worker import CoalescingWorker

BCRYPT_PASSWORD_BYTES = 72
"""bcrypt reads no further. htpasswd cuts there too, while the library refuses more."""

MAX_REMEMBERED = 256
"""Of right passwords, and apart from them of wrong ones, which so cannot push them out."""


class BasicAuth:
    def __init__(self, users: Mapping[str, str]) -> None:
        self.users = users
        self._hashes = {name.encode(): hashed.encode() for name, hashed in users.items()}
        self._key = os.urandom(32)
        self._right: set[bytes] = set()
        self._wrong: set[bytes] = set()
        self._rest_until = 0.0
        self._worker = CoalescingWorker("web-bcrypt", self._verify)

    async def admits(self, authorization: str) -> bool:
        credentials = _credentials(authorization)
        if credentials is None:
            return False
        known = self._remembered(credentials)
        return await self._worker.ask(credentials) if known is None else known

    def _fingerprint(self, credentials: tuple[bytes, bytes]) -> bytes:
        """Keyed, so that neither memory nor the time of a look-up tells of a password."""
        return hashlib.blake2b(b":".join(credentials), key=self._key).digest()

    def _remembered(self, credentials: tuple[bytes, bytes]) -> bool | None:
        fingerprint = self._fingerprint(credentials)
        if fingerprint in self._right:
            return True
        return False if fingerprint in self._wrong else None

    def _verify(self, credentials: tuple[bytes, bytes]) -> bool:
        if (known := self._remembered(credentials)) is not None:
            return known
        time.sleep(max(0.0, self._rest_until - time.monotonic()))
        user, password = credentials
        began = time.monotonic()
        # An unknown user costs a hash too, so that the time taken does not reveal names.
        hashed = self._hashes.get(user) or next(iter(self._hashes.values()))
        right = bcrypt.checkpw(password, hashed) and user in self._hashes
        if not right:
            # Guessing gets half a core at most.
            self._rest_until = 2 * time.monotonic() - began
        remembered = self._right if right else self._wrong
        if len(remembered) >= MAX_REMEMBERED:
            remembered.clear()
        remembered.add(self._fingerprint(credentials))
        return right


def _credentials(authorization: str) -> tuple[bytes, bytes] | None:
    scheme, _, encoded = authorization.partition(" ")
    try:
        user, colon, password = base64.b64decode(encoded.strip(), validate=True).partition(b":")
    except ValueError:
        return None
    if scheme.lower() != "basic" or not colon or b"\0" in password:
        return None
    return user, password[:BCRYPT_PASSWORD_BYTES]
