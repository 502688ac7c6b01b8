"""Where a request comes from. Every client is on loopback, so it says where it pretends to be."""

from collections.abc import Iterable
from ipaddress import ip_address

SOURCE_HEADER = "X-Sandbox-Source"
USUAL_SOURCE = "10.0.0.1"


def source_of(headers: Iterable[tuple[str, str]]) -> str:
    source = next((value for name, value in headers if name.lower() == SOURCE_HEADER.lower()), USUAL_SOURCE)
    try:
        return str(ip_address(source))
    except ValueError:
        raise ValueError(f"{SOURCE_HEADER} must be an IP address, not {source!r}.") from None
