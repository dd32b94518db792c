"""Where a debug server is, and how it is reached."""

import codecs
import ipaddress
import os
import re
from pathlib import Path
from typing import Any

from tfnative_dbg.errors import Error

DEFAULT_PORT, DEFAULT_SERVER_MB = 6064, 4096
TOKEN, TLS_CA = "TFNDBG_TOKEN", "TFNDBG_TLS_CA"
_ADDRESS = re.compile(r"(?:(grpcs?)://)?((\[[\da-fA-F:.]+\]|\w[\w.-]*):(\d{1,5}))(/.*)?", re.ASCII)


def normalized(addresses: object) -> list[str]:
    """Each as grpc://host:port, or with TLS as grpcs://host:port."""
    listed: list[Any] = addresses if isinstance(addresses, list) else [addresses]
    for address in listed:
        if not isinstance(address, str):
            kind = type(address).__name__
            raise TypeError(f"a debug server's address is a str, or a list of them, and not {kind}")
        if not (found := _ADDRESS.fullmatch(address)) or not 0 < int(found[4]) < 1 << 16:
            raise Error(f"{address!r} is not an address", f"write it as localhost:{DEFAULT_PORT}")
    parts = (_ADDRESS.findall(address)[0] for address in listed)
    return list(dict.fromkeys(f"{scheme or 'grpc'}://{place}" for scheme, place, *_ in parts))


def check_port(port: int) -> None:
    if not 0 <= port < 1 << 16:
        raise Error(f"there is no port {port}", "choose another, or 0")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def read_pem(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}", "name a PEM file") from error


def bearer() -> str | None:
    if (token := os.environ.get(TOKEN, "").strip()) and not re.fullmatch(r"[!-~]+", token):
        raise Error(f"{TOKEN} has spaces or accents", "use what `openssl rand -hex 16` prints")
    return f"Bearer {token}" if token else None


def authority() -> bytes | None:
    """The CA certificate to trust, or None for the system's."""
    return read_pem(os.environ[TLS_CA]) if os.environ.get(TLS_CA) else None


def connect(address: str) -> tuple[Any, list[tuple[str, str]]]:
    """A channel, and the metadata for its calls."""
    import grpc

    scheme, _, place = address.partition("://")
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    # A host named "unix" must not be taken for a scheme.
    target = f"dns:///{place}"
    if scheme == "grpcs":
        channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(authority()), options)
    else:
        channel = grpc.insecure_channel(target, options)
    # Never send the token unencrypted beyond loopback.
    is_private = scheme == "grpcs" or is_loopback(place.rpartition(":")[0])
    return channel, [("authorization", token)] if is_private and (token := bearer()) else []
