"""When a test ends: what must fail it, and what it leaves for its cassette."""

from collections.abc import Iterator

from streamvcr.cassettes.call import Call
from streamvcr.cassettes.deck import Deck
from streamvcr.cassettes.model import Interaction
from streamvcr.cassettes.recording import is_accident
from streamvcr.cassettes.tape import Take, Writes
from streamvcr.errors import CassetteError
from streamvcr.streams import drift
from streamvcr.streams.outline import outline
from streamvcr.streams.response import Response
from streamvcr.streams.stream import Stream


def failures(deck: Deck) -> list[str]:
    """What went wrong inside a client. These count even if the test caught them."""
    return list(dict.fromkeys(map(str, deck.failures)))


def objections(deck: Deck) -> list[str]:
    """Why a test that has passed so far must fail."""
    try:
        return failures(deck) or [*_unused(deck), *_unwanted_errors(deck), *_drift(deck)]
    except CassetteError as problem:
        return [f"Cannot record: {problem}."]


def writes(deck: Deck, passed: bool) -> Writes:
    if not deck.tape.live:
        return {}
    try:
        live = _live(deck)
    except CassetteError:
        return {}
    worth_keeping = (call for call, i in live.items() if passed or _is_good(i.response))
    # A secret that a later request revealed may be in an earlier exchange.
    redactor = deck.cleaner.redactor
    new = {call: redactor.again(live[call]) for call in worth_keeping}
    played = (call.source if call.source in deck.shelf.played else None for call in deck.calls)
    used = (new.get(call) or old for call, old in zip(deck.calls, played, strict=True))
    keep_unplayed = deck.read_recorded or deck.options.allow_unplayed
    take = Take(passed, list(dict.fromkeys(filter(None, used))), [*new.values()], keep_unplayed)
    return deck.tape.writes(take)


def without_overcome_errors(
    deck: Deck, answers: dict[Call, Interaction]
) -> dict[Call, Interaction]:
    kept: dict[Call, Interaction] = {}
    overcome: set[object] = set()
    for call, interaction in reversed(answers.items()):
        key = deck.shelf.key(call.request)
        if not is_accident(interaction.response):
            overcome.add(key)
        elif key in overcome:
            continue
        kept[call] = interaction
    return dict(reversed(kept.items()))


def _live(deck: Deck) -> dict[Call, Interaction]:
    live = {c: i for c in deck.calls if c.recording and (i := deck.cleaner.interaction(c))}
    return live if deck.options.record_errors else without_overcome_errors(deck, live)


def _is_good(response: Response) -> bool:
    if not response.succeeded or response.ending != "complete":
        return False
    return not (response.streamed and response.dialect and Stream(response).message().error)


def _unwanted_errors(deck: Deck) -> Iterator[str]:
    if deck.options.record_errors or not deck.tape.live:
        return
    for interaction in _live(deck).values():
        request, response = interaction.request, interaction.response
        if is_accident(response) and response.status != 409:
            error = Stream(response).message().error
            status = f"status {response.status}, " if response.status else ""
            yield (
                f"The recording of {request.method} {request.url} is an error "
                f"({status}{error and error.message}), so it is not kept.\n"
                "If the test is about this error, give its cassette the option record_errors=True."
            )


def _unused(deck: Deck) -> Iterator[str]:
    fired = {fault for call in deck.calls if call.playback for fault in call.playback.fired}
    for fault in deck.faults:
        if fault not in fired:
            given = next((call.source for call in deck.calls if fault in call.faults), None)
            why = f"The test made {len(deck.calls)} request(s), and none was left for it."
            if given:
                positions = outline(given.response).describe()
                why = f"The client stopped reading, or the response ended, before it. {positions}"
            yield f"The fault {fault} never fired. {why}"
    if deck.queue:
        yield f"{len(deck.queue)} enqueued stream(s) were never requested."
    excused = deck.faults or deck.read_recorded or deck.options.allow_unplayed
    if not (excused or deck.tape.live or deck.tape.shared):
        left = [i.request for i in deck.shelf.unplayed if deck.in_teardown or not i.in_teardown]
        if left:
            yield "\n".join(
                [
                    f"{len(left)} recorded request(s) of {deck.path} were left unplayed:",
                    *(
                        f"  {sent.method} {deck.cleaner.redactor.url(sent.url)}"
                        for sent in left[:5]
                    ),
                    f"If that is intended, drop them: {deck.tape.command('new_episodes')}",
                ]
            )


def _drift(deck: Deck) -> Iterator[str]:
    for number, call in enumerate(deck.calls if deck.options.record == "verify" else ()):
        live = call.recording and deck.cleaner.interaction(call)
        if not (live and call.source):
            continue
        if changes := drift.changes(call.source.response, live.response, call.request.body):
            head = f"The provider's answer to request {number} has drifted from {deck.path}:"
            yield "\n".join([head, *(f"  {change}" for change in changes)])
