"""An injected or recorded failure looks to each client as it does on a real socket."""

import re
import threading

import pytest
from support.provider import DROP, Reply, text_chunks
from taps.clients import CLIENTS, STREAMING

from streamvcr import Stream, faults

STREAM = Stream.from_chunks(text_chunks("one", "two", "three"))
EVENTS = STREAM.response.frames()
BEFORE = EVENTS[:2]
HALF = STREAM.inject(faults.truncate(2, inside=True)).to_bytes().removeprefix(b"".join(BEFORE))
SILENCE = threading.Event()
MOMENT = 0.03  # aiohttp discards the data that arrives together with a drop.

CASES = {
    "truncate": (faults.truncate(2), BEFORE),
    "truncate-inside": (faults.truncate(2, inside=True), [*BEFORE, HALF]),
    "disconnect": (faults.disconnect(2), [*BEFORE, MOMENT, DROP]),
    "disconnect-inside": (faults.disconnect(2, inside=True), [*BEFORE, HALF, MOMENT, DROP]),
    "stall": (faults.stall(2), [*BEFORE, SILENCE]),
}


def outcome(client, url, **options):
    reads = []
    try:
        CLIENTS[client](url, reads.append, **options)
    except Exception as error:
        return b"".join(reads), type(error), re.sub(r"0x[0-9a-f]+", "", str(error))
    return b"".join(reads), None, ""


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("case", CASES)
def test_an_injected_fault_equals_the_real_thing(client, case, provider, url, cassette):
    fault, pieces = CASES[case]
    provider.default = Reply(pieces)
    real = outcome(client, url, timeout=0.25 if case == "stall" else 5)
    with cassette() as deck:
        deck.enqueue(STREAM)
        deck.arm(fault)
        assert outcome(client, url) == real
        deck.assert_closed()
    assert (real[1] is None) == case.startswith("truncate")


@pytest.mark.parametrize("client", CLIENTS)
def test_an_injected_refusal_equals_the_real_thing(client, refusing_url, cassette):
    real = outcome(client, refusing_url)
    with cassette() as deck:
        deck.arm(faults.connect_error())
        injected = outcome(client, refusing_url)
    assert real[1] is not None
    assert injected[:2] == real[:2]
    if not client.endswith(("aiohttp", "trio")):  # These add the resolved address.
        assert injected[2] == real[2]


@pytest.mark.parametrize("client", STREAMING)
@pytest.mark.parametrize(
    ("case", "ending"), [("disconnect-inside", "dropped"), ("stall", "timeout")]
)
def test_a_recorded_failure_equals_the_real_thing(client, case, ending, provider, url, cassette):
    provider.default = Reply(CASES[case][1])
    with cassette("once"):
        live = outcome(client, url, timeout=0.25 if case == "stall" else 5)
    with cassette() as deck:
        assert outcome(client, url) == live
    assert deck.stream.response.ending == ending
    assert live[0].startswith(b"".join(BEFORE))
