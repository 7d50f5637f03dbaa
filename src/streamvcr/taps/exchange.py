"""Recording and replay for any client. A tap only translates to and from its library."""

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

from streamvcr.cassettes import urls
from streamvcr.cassettes.call import Call
from streamvcr.cassettes.deck import Deck
from streamvcr.cassettes.model import Request
from streamvcr.cassettes.playback import Playback
from streamvcr.cassettes.recording import Recording
from streamvcr.streams.response import NO_STATUS, Ending
from streamvcr.taps import active, guard
from streamvcr.waiting import sleep


class Client(ABC):
    """One request, as its library sees it."""

    request: Request
    read_timeout: float | None

    @abstractmethod
    def error_for(self, ending: Ending, responded: bool) -> BaseException:
        """What the library raises when a real connection is dropped, times out or is refused."""

    @abstractmethod
    def ending_of(self, error: Exception) -> Ending:
        """The reverse."""

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)


@dataclass
class Reply:
    status: int
    headers: list[tuple[str, str]]
    reads: Iterable[bytes]
    close: Callable[[], object]
    live: Any = None
    """The library's own response, if these are its reads."""


@dataclass
class AsyncReply:
    status: int
    headers: list[tuple[str, str]]
    reads: AsyncIterable[bytes]
    close: Callable[[], Awaitable[object]]
    live: Any = None


def decodable(accept_encoding: str) -> str:
    """Asks only for codings that a recording can be decoded from."""
    return ", ".join(c.strip() for c in accept_encoding.split(",") if "zstd" not in c) or "identity"


def exchange(deck: Deck, client: Client, send: Callable[[], Reply]) -> Reply | None:
    """The reply for the client, or None if the request is to pass `untapped`."""
    __tracebackhide__ = True
    if not (call := _begin(deck, client.request)):
        return None
    if recording := call.recording:
        with _held_back(call):
            with _noting_errors(recording, client), active.untapped():
                live = send()
            reply = _record(live, recording, client)
            if not call.buffered:
                return reply
            try:
                for _ in reply.reads:
                    pass
            finally:
                reply.close()
    playback = deck.play(call)
    status, headers = _head(playback, client)
    return Reply(status, headers, chain.from_iterable(_play(playback, client)), playback.close)


async def aexchange(
    deck: Deck, client: Client, send: Callable[[], Awaitable[AsyncReply]]
) -> AsyncReply | None:
    __tracebackhide__ = True
    if not (call := _begin(deck, client.request)):
        return None
    if recording := call.recording:
        with _held_back(call):
            with _noting_errors(recording, client), active.untapped():
                live = await send()
            reply = _arecord(live, recording, client)
            if not call.buffered:
                return reply
            try:
                async for _ in reply.reads:
                    pass
            finally:
                await reply.close()
    await sleep(0)  # A real request lets other tasks run.
    playback = deck.play(call)
    if playback.script.response.ending == "closed" and playback.script.response.status == NO_STATUS:
        async for _ in _aplay(playback, client):  # It was cancelled while waiting for a response.
            pass

    async def close() -> None:
        playback.close()

    return AsyncReply(*_head(playback, client), _aplay(playback, client), close)


def _begin(deck: Deck, request: Request) -> Call | None:
    __tracebackhide__ = True
    if guard.served_ports and guard.is_served(*_address(request)):
        return None
    upgrades = request.headers.get("upgrade", "").lower() == "websocket"
    call = None if upgrades else deck.begin(request)
    slips_by = not call and (upgrades or deck.suspended)
    if slips_by and not urls.is_named(request.url, deck.options.passthrough):
        # Judged by its URL, since a proxy or a pooled connection would hide it from the guard.
        guard.check(deck, "a request to", *_address(request))
    return call


def _address(request: Request) -> tuple[str, int]:
    url = urlsplit(request.url)
    return url.hostname or "", url.port or (443 if url.scheme in ("https", "wss") else 80)


def _held_back(call: Call) -> AbstractContextManager[None]:
    """The client meets a buffered response's error later, in its playback."""
    return suppress(Exception) if call.buffered else nullcontext()


@contextmanager
def _noting_errors(recording: Recording, client: Client) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        recording.end(client.ending_of(error))
        raise


def _start(recording: Recording, live: Reply | AsyncReply, client: Client) -> None:
    recording.start(live.status, live.headers)
    if live.status in (204, 304) or client.request.method == "HEAD":
        recording.end("complete")  # Some clients never read a body that cannot exist.


def _record(live: Reply, recording: Recording, client: Client) -> Reply:
    def reads() -> Iterator[bytes]:
        with _noting_errors(recording, client):
            for data in live.reads:
                recording.read(data)
                yield data
        recording.end("complete")

    def close() -> None:
        recording.end("closed")
        live.close()

    _start(recording, live, client)
    return Reply(live.status, live.headers, reads(), close, live.live)


def _arecord(live: AsyncReply, recording: Recording, client: Client) -> AsyncReply:
    async def reads() -> AsyncIterator[bytes]:
        with _noting_errors(recording, client):
            async for data in live.reads:
                recording.read(data)
                yield data
        recording.end("complete")

    async def close() -> None:
        recording.end("closed")
        await live.close()

    _start(recording, live, client)
    return AsyncReply(live.status, live.headers, reads(), close, live.live)


def _head(playback: Playback, client: Client) -> tuple[int, list[tuple[str, str]]]:
    response = playback.script.response
    if response.status == NO_STATUS:
        playback.ending = response.ending
        raise client.error_for(response.ending, responded=False)
    return response.status, list(response.headers.items())


def _play(playback: Playback, client: Client) -> Iterator[Iterator[bytes]]:
    """Whole runs, so that `chain` hands on each read without a step of Python."""
    for step in playback.run(client.read_timeout):
        if isinstance(step, float | int):
            client.wait(step)
        else:
            yield step
    _raise_if_broken(playback, client)


async def _aplay(playback: Playback, client: Client) -> AsyncIterator[bytes]:
    for step in playback.run(client.read_timeout):
        if isinstance(step, float | int):
            await sleep(step)
        else:
            for data in step:
                yield data
    _raise_if_broken(playback, client)


def _raise_if_broken(playback: Playback, client: Client) -> None:
    if playback.ending != "complete":
        raise client.error_for(playback.ending or "dropped", responded=True)
