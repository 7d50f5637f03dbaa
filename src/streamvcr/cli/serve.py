import json
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import get_args

import click

from streamvcr.cassettes import files, verdict
from streamvcr.cassettes.deck import Deck
from streamvcr.cassettes.options import Mode, read_options
from streamvcr.cassettes.tape import Take, Tape, Writes
from streamvcr.cli.terminal import json_option, say
from streamvcr.errors import CassetteMiss, UsageError
from streamvcr.taps import active

_COLOURS = {"played": "cyan", "live": "yellow", "wrote": "green", "miss": "red", "failed": "red"}


@click.command()
@click.argument("cassette", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--upstream", metavar="URL", help="The provider to record from.")
@click.option(
    "--record",
    type=click.Choice(get_args(Mode)),
    help="By default new_episodes with an upstream, and none without.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="By default a free one."
)
@click.option("--record-errors", is_flag=True, help="Keep 401, 403, 429 and 5xx responses.")
@click.option("--allow-repeats", is_flag=True, help="Let one recording answer a request again.")
@json_option
def serve(
    cassette: Path, port: int, as_json: bool, upstream: str | None, record: str | None, **more: bool
) -> None:
    """Play or record a cassette on a loopback port.

    The first line of output is the base URL for clients. Ctrl-C or SIGTERM saves and ends.
    """
    from streamvcr.taps.server import Server

    record = record or ("new_episodes" if upstream else "none")
    if record != "none" and not upstream:
        raise UsageError(f"--record {record} needs --upstream")
    if record in ("none", "verify") and not cassette.exists():
        raise UsageError(f"there is no cassette {cassette}; --upstream URL records one")
    options = read_options({"record": record, "allow_unplayed": True, **more})
    command = "streamvcr serve CASSETTE --upstream URL --record {mode}"
    with active.playing(_Served(cassette, options, command=command)) as deck:
        log = _Log(deck, as_json)
        with _stop_signals() as received, Server(deck, upstream, port) as server:
            click.echo(json.dumps({"url": server.url}) if as_json else server.url)
            while not received:
                time.sleep(0.05)
                log.catch_up()
        log.catch_up()
        objections = verdict.objections(deck)
        files.write_together(writes := verdict.writes(deck, passed=not objections))
    for objection in () if deck.failures else objections:
        log.report("failed", objection)
    if writes.get(cassette):
        log.report("wrote", f"{cassette}" + " (only its good responses)" * bool(objections))
    elif objections and deck.tape.live:
        log.report("failed", f"{cassette} is not written")
    sys.exit(int(bool(objections)))


class _Served(Tape):
    def writes(self, take: Take) -> Writes:
        """One bad request does not cost the others their recordings, since these only add."""
        only_adds = not (self.replacing or self._open_ended)
        return super().writes(replace(take, passed=True) if only_adds else take)


@contextmanager
def _stop_signals() -> Iterator[list[int]]:
    """They are only noted, so that none can land between a response and its saving."""
    received: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)  # The terminal has closed, and this is not under nohup.
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Log:
    def __init__(self, deck: Deck, as_json: bool) -> None:
        self._deck, self._as_json = deck, as_json
        self._calls = self._failures = 0

    def catch_up(self) -> None:
        for call in self._deck.calls[self._calls :]:
            self._calls += 1
            url = self._deck.cleaner.redactor.url(call.request.url).removeprefix("http://localhost")
            self.report("live" if call.recording else "played", f"{call.request.method} {url}")
        for failure in self._deck.failures[self._failures :]:
            self._failures += 1
            self.report("miss" if isinstance(failure, CassetteMiss) else "failed", str(failure))

    def report(self, event: str, message: str) -> None:
        # A script may read the URL and close the pipe. The recording must outlive that.
        with suppress(OSError):
            if self._as_json:
                click.echo(json.dumps({"event": event, "message": message}))
            else:
                say(event, _COLOURS[event], message)
