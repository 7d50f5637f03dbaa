import unicodedata

import pytest
from faker import Faker
from streams.wire import DIALECTS, calls, only, read

from streamvcr import UsageError, parts
from streamvcr.streams.faker import StreamProvider


def fake(seed=0):
    faker = Faker()
    faker.add_provider(StreamProvider)
    faker.seed_instance(seed)
    return faker


def deltas(stream):
    return [part.delta for part in only(parts.TextDelta, stream)]


def test_the_seed_decides():
    assert fake(1).stream() == fake(1).stream() != fake(2).stream()


def test_text_comes_in_small_deltas_of_several_scripts():
    pieces = deltas(fake().stream())
    text = "".join(pieces)
    assert max(map(len, pieces)) <= 7
    assert {"R", "AL"} & set(map(unicodedata.bidirectional, text))
    assert any(
        unicodedata.category(c) == "Lo" and unicodedata.east_asian_width(c) == "W" for c in text
    )
    assert max(text) > "\uffff"


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_full_answer_says_that_it_is_synthetic(dialect):
    stream = fake().stream(dialect=dialect, text=True, reasoning=True, tool_calls=3)
    message = read(stream)
    assert all([message.text, message.reasoning, message.usage.input.total])
    assert len({call.tool_call_id for call in message.tool_calls}) == len(calls(message)) == 3
    assert all("synthetic" in call.tool_call_id for call in message.tool_calls)
    assert stream.dialect == dialect


@pytest.mark.parametrize("count", [1, 7, 500])
def test_a_number_of_deltas(count):
    assert len(deltas(fake().stream(deltas=count))) == count


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"text": "High  tide_\n"}, ["High", " ", " tide", "_", "\n"]),
        ({"text": "tide", "deltas": 2}, ["ti", "de"]),
        ({"text": ["a b", "c"]}, ["a b", "c"]),
        ({"text": False}, []),
        ({"tool_calls": 1}, []),
    ],
)
def test_given_text(options, expected):
    assert deltas(fake().stream(**options)) == expected


@pytest.mark.parametrize(
    "given",
    [
        [("f", {"a": 1})],
        [("f", '{"a": 1}')],
        [{"name": "f", "arguments": {"a": 1}}],
        ("f", {"a": 1}),
    ],
)
def test_given_calls(given):
    assert calls(read(fake().stream(tool_calls=given))) == [("f", {"a": 1})]


def test_calls_by_name_alone():
    assert [name for name, _ in calls(read(fake().stream(tool_calls=["f", "g"])))] == ["f", "g"]


@pytest.mark.parametrize(
    "options",
    [
        {"text": "ab", "deltas": 3},
        {"deltas": -1},
        {"text": 5},
        {"tool_calls": -1},
        {"tool_calls": [{"name": "f", "args": {}}]},
    ],
)
def test_what_cannot_be_made_is_refused(options):
    with pytest.raises(UsageError):
        fake().stream(**options)
