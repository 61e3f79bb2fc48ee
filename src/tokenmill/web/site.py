"""What the owner of a server has chosen."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Site:
    paths: tuple[str, ...] = ()
    tokenizers: tuple[str, ...] = ()
    opening: Mapping[str, Any] = field(default_factory=dict)
    """Keywords of `tokenmill.open`, for shards that another tool wrote."""
    title: str = "tokenmill"
    description: str | None = None
    host: str = "127.0.0.1"
    allowed_hosts: tuple[str, ...] = ()
    frame_ancestors: tuple[str, ...] = ()
    parallel: str = "flores200"
    downloads: bool = True
    translate_endpoint: str | None = None
    translate_model: str | None = None

    @property
    def is_private(self) -> bool:
        """Whether every visitor is on this machine. A host name means that a proxy is in front."""
        return is_loopback(self.host) and all(map(is_loopback, self.allowed_hosts))


def is_loopback(host: str) -> bool:
    address = parse_address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def parse_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host.removeprefix("[").removesuffix("]"))
    except ValueError:
        return None
