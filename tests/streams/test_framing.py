import pytest

from streamvcr import framing
from streamvcr.framing import EVENTSTREAM, JSON_ARRAY, NDJSON, SSE

TRICKY = '{"t":"é}\\"{\u2028🌊"}'.encode()
BINARY = EVENTSTREAM.build("a", TRICKY) + EVENTSTREAM.build("exception:b", b"{}")
BODIES = [
    *(
        (
            SSE,
            (b"event: a\ndata: %s\n\n: hi\n\ndata:1\ndata: 2\n\n" % TRICKY).replace(b"\n", end),
            [("a", TRICKY), ("", b"1\n2")],
        )
        for end in (b"\n", b"\r\n", b"\r")
    ),
    (SSE, b"\xef\xbb\xbfdata: 1\r\n\nretry: 5\n\nid: 1\n:\n\ndata: 2", [("", b"1"), ("", b"2")]),
    (NDJSON, TRICKY + b"\r\n\n{}", [("", TRICKY), ("", b"{}")]),
    (JSON_ARRAY, b"[%s\n,\r\n{}\n]" % TRICKY, [("", TRICKY), ("", b"{}")]),
    (EVENTSTREAM, BINARY, [("a", TRICKY), ("exception:b", b"{}")]),
]


@pytest.mark.parametrize(("kind", "body", "events"), BODIES)
def test_every_split_gives_the_same_frames(kind, body, events):
    whole = kind.frames([body])
    assert framing.detect(body) is kind
    assert b"".join(whole) == body
    assert list(filter(None, map(kind.parse, whole))) == events
    halves = [[body[:at], body[at:]] for at in range(len(body) + 1)]
    for reads in [*halves, [bytes([byte]) for byte in body]]:
        assert [frame for batch in kind.batches(reads, window=1) for frame in batch] == whole


def test_a_checksum_catches_a_flip_of_any_byte():
    frame = EVENTSTREAM.build("a", b"{}")
    for at in range(len(frame)):
        with pytest.raises(ValueError, match="checksum"):
            EVENTSTREAM.parse(frame[:at] + bytes([frame[at] ^ 1]) + frame[at + 1 :])
