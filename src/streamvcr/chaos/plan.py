"""Which faults a sweep tries on a response, and where."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal, get_args

from streamvcr import faults, jsonio
from streamvcr.cassettes.options import unknown_name
from streamvcr.errors import UsageError
from streamvcr.framing import EVENTSTREAM
from streamvcr.streams.outline import Outline, outline
from streamvcr.streams.response import Response
from streamvcr.streams.script import Fault, Script

Choice = Literal["all"] | Sequence[str | Callable[..., Fault] | Fault] | None
Positions = Literal["sampled", "all"] | Sequence[int | str]

_POSITIONED = ("decode_error", "stream_error", "truncate", "disconnect", "stall")
_NAMES = [name for name in faults.__all__ if name != "Fault"]


def check_choice(choice: Choice) -> None:
    if isinstance(choice, str) and choice != "all":
        raise UsageError(f'faults is "all" or a list, such as [{choice!r}]')
    for item in _chosen(choice):
        if not isinstance(item, Fault) and _name(item) not in _NAMES:
            raise UsageError(unknown_name("fault", _name(item), _NAMES))


def faults_for(
    responses: Sequence[Response], choice: Choice, positions: Positions
) -> list[list[Fault]]:
    """For each request. A chosen fault or position must fit at least one response."""
    if isinstance(positions, str) and positions not in ("sampled", "all"):
        raise UsageError(f'positions is "sampled", "all" or a list, not {positions!r}')
    outlines = [outline(response) for response in responses]
    for at in () if isinstance(positions, str) else positions:
        if not any(fits(faults.stall(at), response) for response in responses):
            outlines[0].position(at)  # Raises, with the positions that exist.
    planned = [list(_fitting(events, n, choice, positions)) for n, events in enumerate(outlines)]
    tried = {key for each in planned for fault in each for key in (fault, fault.name)}
    for item in _chosen(choice):
        if (wanted := item if isinstance(item, Fault) else _name(item)) not in tried:
            raise UsageError(
                f"{wanted} fits none of the {len(responses)} request(s) that were made"
            )
    return planned


def _chosen(choice: Choice) -> Sequence[str | Callable[..., Fault] | Fault]:
    return () if choice is None or isinstance(choice, str) else choice


def _fitting(
    events: Outline, request: int, choice: Choice, positions: Positions
) -> Iterator[Fault]:
    response = events.response
    if choice is None or isinstance(choice, str):
        makers = list(_catalogue(response, everything=choice == "all"))
    else:
        yield from (item for item in choice if isinstance(item, Fault) and item.request == request)
        names = {_name(item) for item in choice if not isinstance(item, Fault)}
        usual = [maker for maker in _catalogue(response, False) if _name(maker.func) in names]
        only_by_name = names - {_name(maker.func) for maker in usual}
        makers = [*usual, *(m for m in _catalogue(response, True) if _name(m.func) in only_by_name)]
    where = _positions(events, positions)
    for make in makers:
        for at in [{"at": at} for at in where] if _name(make.func) in _POSITIONED else [{}]:
            if fits(fault := make(**at, request=request), response):
                yield fault


def fits(fault: Fault, response: Response) -> bool:
    try:
        Script(response, [fault])
    except UsageError:
        return False
    return True


def midway_and_last(row: list[Fault], events: Outline) -> set[Fault]:
    """Those that come nearest to the middle of the answer, and to its stop reason."""
    return {
        min(row, key=lambda fault: abs(events.position(fault.arguments.get("at")) - goal))
        for goal in (events.position(None), events.stop)
    }


def _name(item: object) -> str:
    return str(getattr(item, "__name__", item))


def _catalogue(response: Response, everything: bool) -> Iterator[partial[Fault]]:
    """Without `everything`, only what a careful consumer on the official SDK can handle."""
    dialect = response.dialect
    if response.succeeded:
        # In a file or in plain text, no consumer can tell damage or a clean early end.
        _, first = next(response.events(), ("", b""))
        telling = everything or dialect or isinstance(jsonio.loads_or_none(first), dict | list)
        usual: faults.Garble = "checksum" if response.framing is EVENTSTREAM else "json"
        if telling:
            for kind in get_args(faults.Garble) if everything else [usual]:
                yield partial(faults.decode_error, kind=kind)
        for number, shape in enumerate(
            dialect.error_frames("", response.framing) if dialect else ()
        ):
            yield partial(faults.stream_error, shape=shape if number else None)
        for cut in (faults.truncate, faults.disconnect) if telling else [faults.disconnect]:
            yield from (partial(cut), partial(cut, inside=True))
        yield partial(faults.stall)
    # botocore waits up to a second after a 429, whatever the response asks for.
    usual_statuses = (503,) if response.framing is EVENTSTREAM else (429, 503)
    for status in (400, 401, 429, 500, 503) if everything else usual_statuses:
        yield partial(faults.http_error, status)
    yield partial(faults.connect_error)
    yield partial(faults.rechunk, 1)
    if dialect and response.succeeded:
        yield from map(partial, (faults.keepalive, faults.line_endings, faults.unknown_field))
        if dialect.raw_separators:
            yield partial(faults.unknown_field, value="\u2028")
        if everything:
            yield partial(faults.line_endings, "cr")
        # Chat's events have no kind, so a consumer may rightly expect a chunk in each.
        if everything or dialect.name != "openai-chat":
            yield partial(faults.unknown_event)


def _positions(events: Outline, positions: Positions) -> list[int]:
    if positions == "all":
        return list(range(len(events)))
    if positions != "sampled":
        present = [at for at in positions if fits(faults.stall(at), events.response)]
        return sorted(set(map(events.position, present)))
    alike = defaultdict(list)
    for position, kinds in enumerate(events.kinds):
        before = events.kinds[position - 1] if position else None
        alike[before, kinds, position > events.stop].append(position)
    return sorted({run[n] for run in alike.values() for n in (0, len(run) // 2, -1)})
