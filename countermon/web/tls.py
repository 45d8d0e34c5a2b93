"""The server's side of TLS: its certificates, their renewal, and which clients may come in."""

import ipaddress
import logging
import os
import ssl
import time
from pathlib import Path
from typing import Any, NoReturn, cast

from countermon.errors import UserError
from countermon.web.config import TlsConfig, WebConfig, read_web_config

log = logging.getLogger(__name__)

RENEWAL_RETRY_SECONDS = 10.0
"""Files that failed to load are tried again even if unchanged: the fault may have been ours."""

_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_VERIFY_MODES = {
    "NoClientCert": ssl.CERT_NONE,
    "VerifyClientCertIfGiven": ssl.CERT_OPTIONAL,
    "RequireAndVerifyClientCert": ssl.CERT_REQUIRED,
}
_SAN_KINDS = ("DNS", "IP Address", "email", "URI")


class ServerTls:
    """The certificates as they were on disk when this was made."""

    def __init__(self, config: TlsConfig) -> None:
        self.config = config
        self.stamp = _files_stamp(config)  # before reading, so that no renewal is missed
        self._allowed_sans = {_canonical(name) for name in config.client_allowed_sans}
        self.context = context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = _VERSIONS[config.min_version]
        context.maximum_version = _VERSIONS[config.max_version]
        context.options |= ssl.OP_NO_RENEGOTIATION
        context.verify_mode = _VERIFY_MODES[config.client_auth_type]
        # As in Go, an intermediate CA can be trusted without its root.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        load_key_pair(context, config.cert_file, config.key_file)
        if config.client_ca_file:
            require_readable(config.client_ca_file)
            try:
                context.load_verify_locations(config.client_ca_file)
            except OSError:
                raise UserError(f"{config.client_ca_file} holds no PEM certificate") from None

    def same_as(self, other: "ServerTls") -> bool:
        return (self.config, self.stamp) == (other.config, other.stamp)

    def admits(self, client: ssl.SSLSocket) -> bool:
        """Whether its certificate has one of `client_allowed_sans`. OpenSSL checks the rest."""
        if not self._allowed_sans:
            return True
        certificate = cast(dict[str, Any], client.getpeercert() or {})
        return any(
            kind in _SAN_KINDS and _canonical(name) in self._allowed_sans
            for kind, name in certificate.get("subjectAltName", ())
        )


class RenewingTls:
    """Follows the certificates on disk."""

    def __init__(self, config: TlsConfig) -> None:
        self.loaded = ServerTls(config)
        self._failed_stamp: object = None
        self._retry_at = 0.0

    def current(self) -> ServerTls:
        """With the files now on disk, or the last good ones while those are unusable."""
        stamp = _files_stamp(self.loaded.config)
        failed_before = stamp == self._failed_stamp
        if stamp == self.loaded.stamp or (failed_before and time.monotonic() < self._retry_at):
            return self.loaded
        try:
            self.loaded = ServerTls(self.loaded.config)
            log.info("loaded the renewed TLS files")
        except UserError as error:
            if not failed_before:
                log.warning("keeping the old TLS certificate: %s", error)
            self._failed_stamp = stamp
            self._retry_at = time.monotonic() + RENEWAL_RETRY_SECONDS
        return self.loaded


def _files_stamp(config: TlsConfig) -> list[tuple[int, ...]]:
    """Changes whenever one of the files is rewritten, replaced, or has its mode changed."""
    stamp: list[tuple[int, ...]] = []
    for path in filter(None, (config.cert_file, config.key_file, config.client_ca_file)):
        try:
            status = os.stat(path)
            stamp.append((status.st_ino, status.st_size, status.st_ctime_ns))
        except OSError:
            stamp.append(())
    return stamp


def load_key_pair(context: ssl.SSLContext, cert_file: Path, key_file: Path) -> None:
    def refuse_passphrase() -> NoReturn:  # OpenSSL would ask on the terminal
        raise UserError(f"{key_file} is encrypted; `openssl pkey` writes it without a passphrase")

    require_readable(cert_file)
    require_readable(key_file)
    try:
        context.load_cert_chain(cert_file, key_file, refuse_passphrase)
    except OSError as error:
        reason = getattr(error, "reason", None)
        if reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise UserError(f"the key in {key_file} does not belong to {cert_file}") from None
        cause = reason.lower().replace("_", " ") if reason else "both must be in PEM format"
        raise UserError(
            f"cannot use the certificate {cert_file} with the key {key_file}: {cause}"
        ) from None


def require_readable(path: Path) -> None:
    """OpenSSL's own errors do not say which file it could not read."""
    try:
        if path.exists() and not path.is_file():
            raise UserError(f"{path} is not a file")
        path.open("rb").close()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def _canonical(name: str) -> str:
    """OpenSSL spells out an IPv6 address that people shorten."""
    try:
        return str(ipaddress.ip_address(name.strip()))
    except ValueError:
        return name


def load_web_config(path: Path) -> WebConfig:
    """The file, once the certificates and the key that it names have been shown to work."""
    config = read_web_config(path)
    if config.tls:
        ServerTls(config.tls)
    return config
