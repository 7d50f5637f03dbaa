"""Every official SDK, through recording, replay, a recorded drop and an injected fault."""

from dataclasses import replace

import pytest
from support.provider import DROP, says
from taps.sdks import SDKS, heard

from streamvcr import faults

pytestmark = [
    pytest.mark.parametrize("sdk", SDKS),
    pytest.mark.filterwarnings("ignore:Inheritance class AiohttpClientSession"),  # google-genai's.
]


def whole(seen):
    return says(seen, "first ", "second")


def dropped(seen):
    reply = whole(seen)
    cut = next(n for n, piece in enumerate(reply.pieces) if b"second" in piece)
    return replace(reply, pieces=[*reply.pieces[:cut], 0.1, DROP])


def test_record_and_replay(sdk, provider, cassette):
    provider.default = whole
    for mode in ("once", "none"):
        with cassette(mode) as deck:
            assert heard(SDKS[sdk](provider.url)) == ("first second", None)
            deck.assert_closed()
        assert deck.stream.message().text == "first second"
        assert deck.stream.response.ending == "complete"
    assert len(provider.seen) == 1


def test_a_drop_is_the_same_live_recorded_and_injected(sdk, provider, cassette):
    provider.default = dropped
    real = heard(SDKS[sdk](provider.url))
    assert real[0] == "first "
    assert real[1] is not None
    for mode in ("once", "none"):
        with cassette(mode):
            assert heard(SDKS[sdk](provider.url)) == real
    provider.default = whole
    for mode in ("all", "none"):
        with cassette(mode) as deck:
            deck.arm(faults.disconnect("text-delta"))
            assert heard(SDKS[sdk](provider.url)) == real
    assert len(provider.seen) == 3
