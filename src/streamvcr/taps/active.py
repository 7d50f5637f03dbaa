"""Which deck takes a request."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from streamvcr.cassettes import credentials
from streamvcr.cassettes.deck import Deck
from streamvcr.cassettes.tape import Tape
from streamvcr.taps import patching

_decks: list[Deck] = []
_own_deck: ContextVar[Deck | None] = ContextVar("streamvcr_deck", default=None)
_untapped = ContextVar("streamvcr_untapped", default=False)


def current() -> Deck | None:
    """The deck that this thread or task opened; failing that, the newest."""
    if _untapped.get():
        return None
    deck = _own_deck.get()
    if deck not in _decks:
        deck = next(reversed(_decks), None)
    return deck and (deck.stand_in or deck)


def mock_conflict(rival: str) -> str:
    return (
        f"Both {rival} and streamvcr would intercept this test's requests. Use one of them, or "
        "name the mocked hosts in the cassette option passthrough."
    )


@contextmanager
def untapped() -> Iterator[None]:
    """A tap has dealt with this request, so the taps below it and the guard stand aside."""
    token = _untapped.set(True)
    try:
        yield
    finally:
        _untapped.reset(token)


@contextmanager
def playing(tape: Tape) -> Iterator[Deck]:
    with tape.opened():
        deck, outer = Deck(tape), _own_deck.get()
        # While recording, an outer cassette that replays may have set placeholders.
        names = tape.options.credentials
        keys = credentials.withheld() if deck.goes_live else credentials.placeholders(names)
        with keys, patching.applied():
            _own_deck.set(deck)
            _decks.append(deck)
            try:
                yield deck
            finally:
                _decks.remove(deck)
                # Not reset, which fails if a fixture ends in another context than it began in.
                _own_deck.set(outer)
                deck.close_responses()
