"""What the web config file says. Its schema is in config/web_schema.py."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class TlsConfig:
    cert_file: Path
    key_file: Path
    client_auth_type: str
    client_ca_file: Path | None
    client_allowed_sans: tuple[str, ...]
    min_version: str
    max_version: str

    @property
    def requires_client_cert(self) -> bool:
        return self.client_auth_type == "RequireAndVerifyClientCert"


@dataclass(frozen=True)
class WebConfig:
    tls: TlsConfig | None = None
    users: Mapping[str, str] = field(default_factory=dict, repr=False)  # name -> bcrypt hash
    headers: Mapping[str, str] = field(default_factory=dict)


def read_web_config(path: Path) -> WebConfig:
    """The file alone: a client need not be able to read the server's key."""
    # A daemon with no files loads neither yaml nor voluptuous.
    from countermon.config.schema import read_file
    from countermon.config.web_schema import WEB_CONFIG

    keys = read_file(path, WEB_CONFIG)
    tls = keys.get("tls_server_config")
    return WebConfig(
        tls=TlsConfig(**tls) if tls else None,
        users=keys.get("basic_auth_users", {}),
        headers=keys.get("http_server_config", {}).get("headers", {}),
    )
