"""Seeded properties, over every dialect."""

import json
from random import Random

import pytest
from streams.wire import DIALECTS, calls, read

from streamvcr import Stream, check_contract, chunks, dialects, normalize, parts, to_json
from streamvcr.streams.chunker import Chunker
from streamvcr.streams.decoding import decode

each_dialect = pytest.mark.parametrize("dialect", DIALECTS)
PIECES = ["a", " b", "\n\n", "é", "潮", "🌊", '"', "\\", "}{", "data: ", "\r", "\u2028", "[DONE]"]
ODD_VALUES = [None, True, -1, 7, 1.5, "", "x", "\ud83c", [], [None], [[]], {}, {"type": "x"}]


def any_answer(random):
    source, made = [chunks.MessageStart("id", "model")], 0
    for _ in range(random.randint(0, 4)):
        variant = random.choice([chunks.TextDelta, chunks.ReasoningDelta, chunks.ToolCallDelta])
        pieces = random.choices(PIECES, k=random.randint(1, 3))
        if variant is not chunks.ToolCallDelta:
            source += [variant(0, piece) for piece in pieces]
            continue
        arguments = json.dumps({piece: [made, None] for piece in pieces[1:]})
        cut = random.randrange(len(arguments))
        source += [
            variant(made, f"c{made}", "f", arguments[:cut]),
            variant(made, None, None, arguments[cut:]),
        ]
        made += 1
    reason = "tool_use" if made else random.choice(["stop", "length"])
    fresh, cached, written, thought = (random.randint(0, 9) for _ in range(4))
    usage = chunks.Usage(fresh, cached, written, thought + 3, None, thought)
    return [*source, chunks.MessageStop(reason), usage]


def any_chunk(random):
    index, text = random.randint(0, 2), random.choice([*PIECES, "", "\ud83c", "\udf0a"])
    id, name, arguments = (random.choice([None, "", "x", "x.1", text]) for _ in range(3))
    usual = [
        chunks.MessageStart(id, name),
        chunks.TextDelta(index, text),
        chunks.ReasoningDelta(index, text),
        chunks.ReasoningDetailsDelta(index, [{"data": id}], text),
        chunks.ToolCallDelta(index, id, name, arguments),
        chunks.ToolCallDelta(index),
        chunks.Usage(index),
        chunks.MessageStop(random.choice([None, "stop", "length"])),
    ]
    return random.choice([*usual * 4, chunks.DecodeError("x"), chunks.StreamError("x")])


def encoded(dialect, count):
    for seed in range(count):
        random = Random(seed)
        source = any_answer(random)
        yield random, source, Stream.from_chunks(source, dialect)


def test_any_chunks_normalize_to_parts_that_keep_the_contract():
    for seed in range(1000):
        random = Random(seed)
        source = [any_chunk(random) for _ in range(random.randint(0, 12))]
        assert check_contract(normalize(source)) == [], source


@each_dialect
def test_decoding_undoes_encoding(dialect):
    for _, source, stream in encoded(dialect, 100):
        *_, finish = expected = list(normalize(source))
        detected = Stream.from_bytes(stream.to_bytes())
        message = read(detected)
        assert detected.dialect == dialect
        for variant in (parts.TextDelta, parts.ReasoningDelta):
            assert [p.delta for p in detected.parts() if isinstance(p, variant)] == [
                p.delta for p in expected if isinstance(p, variant)
            ]
        made = [part for part in expected if isinstance(part, parts.ToolCall)]
        assert calls(message) == [(call.tool_name, json.loads(call.input)) for call in made]
        assert [c.tool_call_id for c in message.tool_calls] == [c.tool_call_id for c in made]
        unified = "stop" if made and dialect == "ollama" else finish.finish_reason.unified
        assert message.finish_reason.unified == unified
        assert message.usage.input.total == finish.usage.input.total
        assert message.usage.output.total == finish.usage.output.total
        decode(stream.response, out := Chunker())
        assert (out.terminated, out.unknowns) == (True, {})


@each_dialect
def test_any_split_gives_the_same_frames_and_chunks(dialect):
    for random, _, stream in encoded(dialect, 20):
        body, framing = stream.to_bytes(), stream.response.framing
        cuts = sorted(random.choices(range(len(body)), k=40))
        reads = [body[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        frames = [frame for batch in framing.batches(reads, window=1) for frame in batch]
        assert frames == stream.response.frames()
        assert Stream.from_bytes(reads).chunks() == stream.chunks()


@each_dialect
def test_a_cut_at_any_byte_before_the_stop_reason_ends_in_an_error(dialect):
    source = [chunks.TextDelta(0, "é🌊"), chunks.ToolCallDelta(0, "c", "f", '{"a":1}')]
    whole = Stream.from_chunks([*source, chunks.MessageStop("tool_use")], dialect)
    body, message = whole.to_bytes(), read(whole)
    stop_reason = body.rindex(f'"{message.finish_reason.raw}"'.encode())
    for at in range(stop_reason + 1):
        cut = read(Stream.from_bytes(body[:at], dialect))
        assert "ended before" in cut.error.message, at
        assert message.text.startswith(cut.text)
        assert calls(cut) in ([], calls(message))


@each_dialect
def test_an_unfinished_answer_is_a_prefix(dialect):
    for _, source, stream in encoded(dialect, 15):
        whole = read(stream)
        for length in range(len(source) - 1):
            cut = read(Stream.from_chunks(source[:length], dialect))
            assert "ended before" in cut.error.message
            texts = (chunk.text for chunk in source[:length] if type(chunk) is chunks.TextDelta)
            assert cut.text == "".join(texts)
            assert calls(cut) == calls(whole)[: len(cut.tool_calls)]


@each_dialect
@pytest.mark.parametrize("error", [chunks.StreamError("oops"), chunks.DecodeError("oops")])
def test_an_error_chunk_is_encoded_in_its_place(dialect, error):
    for random, source, _ in encoded(dialect, 30):
        at = random.randrange(len(source) - 1)
        stream = Stream.from_chunks([*source[:at], error, *source[at:]], dialect)
        assert read(stream).text == read(Stream.from_chunks(source[:at], dialect)).text
        assert [type(c) for c in stream.chunks() if hasattr(c, "message")] == [type(error)]


def mutated(random, value):
    if not (isinstance(value, dict | list) and value) or random.random() < 0.15:
        return random.choice(ODD_VALUES)
    key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = mutated(random, value[key])
    if random.random() < 0.15:
        del value[key]
    return value


def survives(body, dialect):
    stream = Stream.from_bytes(body, dialect)
    for found in (stream.parts(), list(normalize(stream.chunks()))):
        assert check_contract(found) == [], body
        assert [parts.from_json(to_json(part)) for part in found] == found, body


@each_dialect
def test_damage_never_makes_a_decoder_raise(dialect):
    framing = dialects.named(dialect).framing
    for random, _, stream in encoded(dialect, 200):
        body, events = stream.to_bytes(), list(stream.response.events())
        at = random.randrange(len(body))
        survives(body[:at] + random.randbytes(2) + body[at + random.randint(0, 30) :], dialect)
        at = random.randrange(len(events))
        name, data = events[at]
        if data != b"[DONE]":
            events[at] = name, json.dumps(mutated(random, json.loads(data))).encode()
        survives(b"".join(framing.body(events)), dialect)
        survives(b"".join(framing.body(random.choices(events, k=len(events)))), dialect)
