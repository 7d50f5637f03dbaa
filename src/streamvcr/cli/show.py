import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from streamvcr import dialects, jsonio, limits
from streamvcr.cassettes import audit, files
from streamvcr.cassettes.model import Interaction, Request
from streamvcr.cassettes.recording import Recording, settled
from streamvcr.cli import timeline
from streamvcr.cli.terminal import json_option, print_json, safe
from streamvcr.errors import CassetteError, UsageError
from streamvcr.framing import EVENTSTREAM
from streamvcr.jsonio import Json
from streamvcr.streams.chunker import Chunker
from streamvcr.streams.decoding import dialect_of
from streamvcr.streams.forms import to_json
from streamvcr.streams.message import Message
from streamvcr.streams.outline import outline
from streamvcr.streams.response import Response
from streamvcr.streams.stream import Stream

_NO_REQUEST = Request("", "")


@click.command()
@click.argument(
    "cassette",
    default="-",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path),
)
@click.option("--wire", "layer", flag_value="wire", help="List the events as they were sent.")
@click.option("--chunks", "layer", flag_value="chunks", help="List the chunks.")
@click.option("--parts", "layer", flag_value="parts", help="List the parts.")
@click.option(
    "-r", "--request", type=click.IntRange(0), metavar="N", help="Only request N, from 0."
)
@click.option("--choice", default=0, metavar="N", help="For --chunks, --parts and --json.")
@click.option("--dialect", metavar="NAME", help="Read responses in this dialect.")
@json_option
def show(
    cassette: Path,
    layer: str | None,
    request: int | None,
    choice: int,
    dialect: str | None,
    as_json: bool,
) -> None:
    """Show a cassette's requests, answers and timelines.

    Without CASSETTE it reads a raw stream from standard input, as from `curl -N`. The numbers on
    the left are the event indexes that a fault's at= takes.
    """
    named = dialects.named(dialect) if dialect else None
    piped = str(cassette) == "-"
    found = [_from_stdin()] if piped else files.load(cassette).interactions
    found = [replace(i, response=replace(i.response, named_dialect=named)) for i in found]
    chosen = list(enumerate(audit.redacted(found)))
    if request is not None:
        if request >= len(chosen):
            raise UsageError(f"there is no request {request}; the cassette has {len(chosen)}")
        chosen = [chosen[request]]
    if piped and layer != "wire":
        dialect_of(chosen[0][1].response)
    if choice and not any(choice in _messages(i.response) for _, i in chosen):
        raise UsageError(f"there is no choice {choice}")
    if as_json:
        print_json([_as_json(*numbered, layer, choice) for numbered in chosen])
        return
    if not chosen:
        click.echo("The cassette holds no requests.")
    for number, interaction in chosen:
        sent, response = interaction.request, interaction.response
        title = "standard input" if piped else f"Request {number}: {sent.method} {sent.url}"
        click.echo(nl=number != chosen[0][0])
        if layer:
            click.secho(safe(title), bold=True)
            click.echo("\n".join(_numbered(response, layer, choice)))
        else:
            from streamvcr.cli.overview import print_exchange

            print_exchange(title, None if piped else sent, response, _messages(response))


def _from_stdin() -> Interaction:
    if sys.stdin.isatty():
        raise UsageError("name a cassette, or pipe a stream in: curl -N ... | streamvcr show")
    source, recording, size = sys.stdin.buffer, Recording(""), 0
    recording.start(200, [])
    try:
        while data := source.read1(limits.MEBIBYTE):  # type: ignore[union-attr]
            recording.read(data)
            if (size := size + len(data)) > limits.FILE_BYTES:
                raise CassetteError(f"the input is over the limit of {limits.FILE_BYTES >> 20} MiB")
        recording.end("complete")
    except KeyboardInterrupt:
        recording.end("closed")
    response = settled(recording.response())
    # What arrives in one read, such as a file, says nothing about time.
    untimed = source.seekable() or len(response.reads) < 2
    return Interaction(_NO_REQUEST, replace(response, waits_ms=()) if untimed else response)


def _messages(response: Response) -> dict[int, Message]:
    stream, readable = Stream(response), response.dialect or not response.succeeded
    return {choice: stream.message(choice) for choice in stream.choices} if readable else {}


def _values_by_event(response: Response, layer: str, choice: int) -> list[Sequence[Any]]:
    if response.succeeded and not response.dialect:
        return []
    if layer == "parts":
        return timeline.parts_by_event(response, choice)
    return timeline.by_event(response, choice, out := Chunker(), out.chunks)


def _wire(response: Response) -> Iterator[tuple[int | None, str]]:
    """A comment has no index. A binary frame is shown as its name and payload."""
    shape = outline(response)
    indexes = {frame: index for index, frame in enumerate(shape.event_frames)}
    for number, frame in enumerate(shape.frames):
        if response.framing is EVENTSTREAM and (event := EVENTSTREAM.event_in(frame)):
            frame = b"%b %b" % (event[0].encode(), event[1])
        yield indexes.get(number), frame.decode(errors="backslashreplace")


def _numbered(response: Response, layer: str, choice: int) -> Iterator[str]:
    lines: list[tuple[object, str]] = []
    if layer == "wire":
        for index, text in _wire(response):
            first, *rest = text.replace("\r\n", "\n").strip("\n").split("\n")
            lines += [("" if index is None else index, first), *(("", line) for line in rest)]
    else:
        events = _values_by_event(response, layer, choice)
        for number, values in enumerate(events):
            label = number if number < len(events) - 1 else "end"
            lines += [(label, jsonio.dumps(to_json(value)).decode()) for value in values]
    for index_label, line in lines or [("", f"(no {layer})")]:
        yield f"{click.style(f'{index_label:>4}', fg='cyan')}  {safe(line)}"


def _as_json(number: int, interaction: Interaction, layer: str | None, choice: int) -> Json:
    sent, response = interaction.request, interaction.response
    shown: Json = {"index": number, "request": None}
    if sent.url:
        body = sent.body.decode(errors="backslashreplace") if sent.json is None else sent.json
        shown["request"] = {
            "method": sent.method,
            "url": sent.url,
            "headers": sent.headers,
            "body": body,
        }
    shown |= {"status": response.status, "ending": response.ending}
    shown["dialect"] = response.dialect and response.dialect.name
    if layer == "wire":
        return shown | {"wire": [{"at": at, "text": text} for at, text in _wire(response)]}
    if layer:
        events = _values_by_event(response, layer, choice)
        return shown | {layer: [to_json(value) for event in events for value in event]}
    rows = list(timeline.rows(response)) if response.streamed and response.dialect else []
    messages = _messages(response)
    return shown | {
        "message": jsonio.loads(jsonio.dumps(messages.get(choice))),
        "choices": list(messages),
        "first_token_ms": timeline.first_token_ms(rows),
        "timeline": list(map(asdict, rows)),
    }
