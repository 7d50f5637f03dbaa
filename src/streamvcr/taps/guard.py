"""Fails a replay when a connection or look-up that no tap caught is about to leave."""

import ipaddress
import re
import socket
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from streamvcr.cassettes import urls
from streamvcr.cassettes.deck import Deck
from streamvcr.errors import CassetteFailure
from streamvcr.taps import active
from streamvcr.taps.patching import Patch

served_ports: set[int] = set()
"""Where a `Server` listens. It consults the deck itself."""
_names_of: dict[str, set[str]] = defaultdict(set)
"""For each address, the permitted hosts that resolved to it. Clients cache these across tests."""


def is_served(host: str, port: int | None) -> bool:
    return port in served_ports and urls.is_loopback(host)


def permits(deck: Deck, host: str, port: int | None) -> bool:
    """Without a port, it is enough that some port of the host is permitted."""
    if deck.goes_live or is_served(host, port):
        return True
    if deck.options.allow_loopback and urls.is_loopback(host):
        return True
    patterns = deck.options.passthrough
    if port is None:
        patterns = [re.sub(r":[\d*]+$", "", pattern) for pattern in patterns]
    names = (host, *_names_of.get(host, ()))
    return any(urls.is_named(f"//{_in_url(name)}:{port or ''}", patterns) for name in names)


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def check(deck: Deck, action: str, host: str, port: int | None) -> None:
    __tracebackhide__ = True
    if permits(deck, host, port):
        return
    why = (
        "It comes from a fixture that is wider than one test, so no cassette holds it."
        if deck.suspended
        else "No tap covers the client or protocol; llm_server can answer any HTTP client."
    )
    raise deck.fail(
        CassetteFailure(
            f"Blocked {action} {_in_url(host)}{f':{port}' if port else ''} during a replay. {why}\n"
            f'To let it through, give the cassette the option passthrough=["{host}"].'
        )
    )


def patches(library: ModuleType) -> Iterator[Patch]:
    if library is not socket:
        yield library.BaseEventLoop, "getaddrinfo", _resolving_in_context(library)
        return
    for name in ("connect", "connect_ex", "sendto", "sendmsg"):
        if real := getattr(socket.socket, name, None):
            yield socket.socket, name, _connecting(real)
    for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex"):
        yield socket, name, _resolving(getattr(socket, name))
    if not hasattr(socket, "AF_UNIX"):  # There a pair, such as asyncio's own, connects to loopback.
        yield socket, "socketpair", active.untapped()(socket.socketpair)


def _connecting(real: Callable[..., Any]) -> Callable[..., Any]:
    def connect(sock: socket.socket, *args: Any) -> Any:
        __tracebackhide__ = True
        if sock.family in (socket.AF_INET, socket.AF_INET6) and (deck := active.current()):
            match args:
                case [*_, (str() | bytes() as host, int(port), *_)]:
                    try:
                        check(deck, "a connection to", _text(host) or "0.0.0.0", port)
                    except CassetteFailure:
                        sock.close()  # Its owner cleans up only after an OSError.
                        raise
        return real(sock, *args)

    return connect


def _resolving(real: Callable[..., Any]) -> Callable[..., Any]:
    def resolve(host: Any, *args: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        deck, name = active.current(), _text(host)
        if not deck or deck.goes_live or not _needs_look_up(name):
            return real(host, *args, **options)
        check(deck, "a look-up of", name, None)
        found = real(host, *args, **options)
        for address in _addresses(found):
            _names_of[address].add(name)
        return found

    return resolve


def _resolving_in_context(asyncio: ModuleType) -> Callable[..., Any]:
    """asyncio's own thread would not know whose look-up it is, nor that a tap has let it pass."""

    async def getaddrinfo(
        loop: Any,
        host: Any,
        port: Any,
        *,
        family: int = 0,
        type: int = 0,
        proto: int = 0,
        flags: int = 0,
    ) -> Any:
        return await asyncio.to_thread(socket.getaddrinfo, host, port, family, type, proto, flags)

    return getaddrinfo


def _needs_look_up(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return host not in ("", socket.gethostname().lower())
    return False


def _addresses(found: Any) -> list[str]:
    if isinstance(found, list):
        return [entry[4][0] for entry in found]
    return [found] if isinstance(found, str) else found[2]


def _text(host: object) -> str:
    return (host.decode(errors="replace") if isinstance(host, bytes) else str(host or "")).lower()
