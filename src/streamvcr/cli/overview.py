"""The request, the answer and the timeline of one exchange, laid out for a person."""

from collections.abc import Iterator
from http.client import responses as phrases
from typing import Any

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from streamvcr import jsonio
from streamvcr.cassettes.model import Request
from streamvcr.cli import timeline
from streamvcr.cli.terminal import count, safe
from streamvcr.streams.message import Message
from streamvcr.streams.response import Response

_CONVERSATION = (
    "system",
    "systemInstruction",
    "instructions",
    "messages",
    "contents",
    "input",
    "prompt",
)
_SPOKEN = ("text", "content", "parts", "output", "tool_calls", "function", "name", "arguments")
_LAST_TURNS = 6
_BAR = 16
_COLOURS = {
    "error": "red",
    "tool": "yellow",
    "text": "green",
    "reasoning": "magenta",
    "finish": "blue",
}


def print_exchange(
    title: str, request: Request | None, response: Response, messages: dict[int, Message]
) -> None:
    console = Console(highlight=False)
    console.print(Text(safe(title), "bold"), soft_wrap=True)
    table = Table.grid(padding=(0, 2))
    table.add_column(style="cyan", no_wrap=True, min_width=9)
    table.add_column(overflow="fold")
    for label, value in (*(_request(request) if request else ()), *_answer(response, messages)):
        table.add_row(Text(safe(label)), value)
    _print(console, table)
    if response.streamed and response.dialect:
        console.print()
        _print(console, _timeline(response, console.width))


def _print(console: Console, table: RenderableType) -> None:
    """Without the blanks that pad each line, which get in the way of copying."""
    for segments in console.render_lines(table, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)


def _request(request: Request) -> Iterator[tuple[str, Text]]:
    if not isinstance(fields := request.json, dict):
        if request.body:
            yield "request", _line(request.body[:400].decode(errors="replace"))
        return
    settings = [
        f"{name}={_brief(value)}" for name, value in fields.items() if name not in _CONVERSATION
    ]
    if settings:
        yield "request", Text(safe("  ".join(settings)), "dim")
    turns = [
        (
            str(turn.get("role") or turn.get("type") or name) if isinstance(turn, dict) else name,
            turn,
        )
        for name in _CONVERSATION
        if (value := fields.get(name))
        for turn in (value if isinstance(value, list) and name != "system" else [value])
    ]
    if len(turns) > _LAST_TURNS:
        yield "", Text(f"({count(len(turns) - _LAST_TURNS, 'earlier turn')})", "dim")
    for role, turn in turns[-_LAST_TURNS:]:
        yield role[:20], _line(" ".join(_words(turn)) or jsonio.dumps(turn).decode())


def _brief(value: Any) -> str:
    text = value if isinstance(value, str) else jsonio.dumps(value).decode()
    if len(text) <= 48:
        return text
    return f"[{len(value)}]" if isinstance(value, list) else f"{text[:47]}…"


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _words(item)
    elif isinstance(value, dict):
        yield from _words([value.get(name) for name in _SPOKEN])


def _answer(response: Response, messages: dict[int, Message]) -> Iterator[tuple[str, Text]]:
    status = f"{response.status} {phrases.get(response.status, '')}".strip()
    facts = [status if response.url else "", response.dialect.name if response.dialect else ""]
    facts += [f"{len(response.body):,} bytes"]
    yield (
        "response",
        Text(safe(", ".join(filter(None, facts))), "dim" if response.succeeded else "red"),
    )
    if not messages:
        yield "body", _line(response.body[:400].decode(errors="replace"))
    for choice, message in messages.items():
        if len(messages) > 1:
            yield f"choice {choice}", Text()
        yield from _said(message)


def _said(message: Message) -> Iterator[tuple[str, Text]]:
    if message.reasoning:
        yield "reasoning", Text(safe(message.reasoning.strip()), "italic")
    if message.text:
        yield "text", Text(safe(message.text.strip("\n")))
    for call in message.tool_calls:
        yield "tool call", Text.assemble((safe(call.tool_name), "bold"), " ", safe(call.input))
    if message.error:
        yield "error", Text(safe(message.error.message), "red")
    if reason := message.finish_reason:
        raw = f" ({reason.raw})" if reason.raw and reason.raw != reason.unified else ""
        tokens = ""
        if (usage := message.usage) and None not in (usage.input.total, usage.output.total):
            tokens = f", {usage.input.total:,} tokens in, {usage.output.total:,} out"
        yield "finish", Text(safe(f"{reason.unified}{raw}{tokens}"))


def _timeline(response: Response, width: int) -> Table:
    rows, total = list(timeline.rows(response)), sum(response.waits_ms)
    lines: list[list[Text]] = []

    def add(events: str, start: float | None, bar: Text, what: Text) -> None:
        clock = [Text("" if start is None else _duration(start), "dim"), bar] if total else []
        lines.append([Text(events, "cyan"), *clock, what])

    for row in rows:
        start, end = row.start_ms or 0, row.end_ms or 0
        if row.gap_ms:
            bar = _bar(start - row.gap_ms, start, total, "·", "yellow")
            add("", None, bar, Text(f"silent for {_duration(row.gap_ms)}", "yellow"))
        colour = next((c for name, c in _COLOURS.items() if name in "".join(row.kinds)), "dim")
        what = Text.assemble(
            (safe(", ".join(row.kinds)) or "(no part)", colour), "  ", _line(row.text)
        )
        events = f"{row.first}-{row.last}" if row.last > row.first else str(row.first)
        add(events, start, _bar(start, end, total, "█", colour), what)
    ending = Text(response.ending, "" if response.ending == "complete" else "bold red")
    if (first := timeline.first_token_ms(rows)) is not None:
        ending.append(f", first token after {_duration(first)}")
    add("end", total, Text(), ending)

    table = Table(box=None, padding=(0, 2, 0, 0), header_style="dim")
    for header in ["at=", *(["time", ""] if total else [])]:
        table.add_column(header, justify="right" if header else "left", no_wrap=True)
    taken = sum(max(4, *(line[n].cell_len for line in lines)) + 2 for n in range(len(lines[0]) - 1))
    table.add_column("parts", no_wrap=True, max_width=max(width - taken - 2, 12))
    for line in lines:
        table.add_row(*line)
    return table


def _bar(start: float, end: float, total: float, mark: str, colour: str) -> Text:
    left, right = (min(int(time / (total or 1) * _BAR), _BAR - 1) for time in (start, end))
    return Text((" " * left + mark * (right - left + 1)).ljust(_BAR), colour)


def _duration(ms: float) -> str:
    return f"{ms:.0f} ms" if ms < 1000 else f"{ms / 1000:.2f} s"


def _line(text: str) -> Text:
    return Text(safe(" ".join(text[:400].split())), no_wrap=True, overflow="ellipsis")
