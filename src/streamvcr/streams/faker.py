"""Synthetic streams, as a Faker provider."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from random import Random
from typing import Any

from faker.providers import BaseProvider

from streamvcr import chunks, jsonio
from streamvcr.dialects.base import json_text
from streamvcr.errors import UsageError
from streamvcr.streams.stream import Stream

Text = str | Sequence[str] | bool | None
Call = str | tuple[str, Any] | Mapping[str, Any]

# An answer takes a sentence from each row, so that every one has all of these scripts.
_SENTENCES = (
    ("The ferry leaves at 7:40.", 'Look for the sign that says "Pier 2".', "Rain is unlikely."),
    ("Le café ferme à minuit.", "Mañana habrá niebla.", "Die Fähre wartet in Lübeck."),
    ("明日の東京は晴れです。", "下一班车十分钟后到。", "내일은 바람이 붑니다."),
    ("Enjoy the trip 🌊⛵", "Bring the family 👩‍👩‍👧", "Well done 👍🏽🎉"),
    ("الطقس معتدل اليوم.", "הרכבת יוצאת בשמונה.", "فردا هوا آفتابی است."),
)
_THOUGHTS = (
    "The user wants a short answer.",
    "First I should check the date and the place.",
    "That is 18 °C, so about 64 °F.",
    "Two readings are possible, and the simpler one fits.",
    "I can leave out the details.",
)
_TOOLS = {"get_weather": "city", "get_time": "city", "find_hotel": "near", "search": "query"}
_PLACES = "Paris", "São Paulo", "Zürich", "東京", "القاهرة", "Kraków", "서울"
_TOKEN = re.compile(r"\s?[A-Za-z]{1,6}|\s?\d{1,3}|\s?[^\W\d_]{1,2}|\s?\S|\s")


class StreamProvider(BaseProvider):
    """Adds `stream()` to a Faker: `fake.add_provider(StreamProvider)`."""

    def stream(
        self,
        dialect: str = "openai-chat",
        *,
        text: Text = None,
        reasoning: Text = None,
        tool_calls: int | Call | Iterable[Call] | None = None,
        deltas: int | None = None,
    ) -> Stream:
        """A synthetic answer, which the Faker's seed decides.

        `text` and `reasoning` are the words, their exact deltas, True for made-up words or False
        for none. By default there is text unless there are calls, and no reasoning.
        `tool_calls` is a count, or names, `(name, arguments)` pairs or dicts of `name`,
        `arguments` and `id`. `deltas` is the number of text deltas.
        """
        random: Random = self.generator.random
        calls = _calls(random, tool_calls)
        if text is None:
            text = not calls or deltas is not None
        if reasoning is True:
            reasoning = " ".join(random.sample(_THOUGHTS, 2))
        thoughts = _deltas(reasoning)
        words = _made_up(random, deltas) if text is True else _deltas(text, deltas)

        body: list[chunks.LlmResponseChunk] = [chunks.ReasoningDelta(0, t) for t in thoughts]
        body += [chunks.TextDelta(0, word) for word in words]
        for index, (id, name, arguments) in enumerate(calls):
            body.append(chunks.ToolCallDelta(index, id, name))
            body += [chunks.ToolCallDelta(index, None, None, t) for t in _deltas(arguments)]
        prompt = random.randint(12, 400)
        start = chunks.MessageStart(_id(random, "synthetic"), "synthetic")
        stop = chunks.MessageStop("tool_calls" if calls else "stop")
        usage = chunks.Usage(prompt, 0, None, len(body), prompt + len(body), len(thoughts))
        return Stream.from_chunks([start, *body, stop, usage], dialect)


def _id(random: Random, prefix: str) -> str:
    return f"{prefix}_{random.getrandbits(48):012x}"


def _made_up(random: Random, count: int | None) -> list[str]:
    tokens: list[str] = []
    while not tokens or len(tokens) < (count or 0):
        sentences = [random.choice(row) for row in random.sample(_SENTENCES, len(_SENTENCES))]
        tokens += _TOKEN.findall(("\n\n" if tokens else "") + " ".join(sentences))
    return _regrouped(tokens, count)


def _deltas(text: Text, count: int | None = None) -> list[str]:
    if isinstance(text, str):
        tokens = _TOKEN.findall(text)
        return _regrouped(tokens if len(tokens) >= (count or 0) else list(text), count)
    if not text:
        return _regrouped([], count)
    if isinstance(text, Sequence) and all(isinstance(piece, str) for piece in text):
        return _regrouped(list(text), count)
    raise UsageError(f"text and reasoning are a str, a list of deltas or a bool, not {text!r}")


def _regrouped(tokens: list[str], count: int | None) -> list[str]:
    if count is None or count == len(tokens):
        return tokens
    if not 0 < count < len(tokens):
        raise UsageError(f"cannot cut {jsonio.excerpt(''.join(tokens))} into {count} deltas")
    cuts = [len(tokens) * n // count for n in range(count + 1)]
    return ["".join(tokens[start:end]) for start, end in pairwise(cuts)]


def _calls(random: Random, wanted: Any) -> list[tuple[str, str, str]]:
    match wanted:
        case int(count) if count >= 0:
            wanted = random.choices(list(_TOOLS), k=count)
        case int() | str() | Mapping() | (str(), Mapping()):
            wanted = [wanted]
    return [_call(random, call) for call in wanted or ()]


def _call(random: Random, call: Any) -> tuple[str, str, str]:
    """The id, the name and the arguments as text."""
    match call:
        case str(name):
            call = {"name": name}
        case (str(name), arguments):
            call = {"name": name, "arguments": arguments}
        case {"name": str(name)} if call.keys() <= {"id", "name", "arguments", "input"}:
            pass
        case _:
            raise UsageError(
                "a tool call is a name, a (name, arguments) pair "
                f"or a dict of name, arguments and id, not {call!r}"
            )
    made_up = {_TOOLS.get(name, "query"): random.choice(_PLACES)}
    arguments = call.get("arguments", call.get("input", made_up))
    as_text = arguments if isinstance(arguments, str) else json_text(arguments)
    return call.get("id") or _id(random, "call_synthetic"), name, as_text
