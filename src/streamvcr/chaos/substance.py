"""Whether a result still holds what the model said, whatever form the result takes.

A fault after the stop reason may cost the usage. It may not cost the text or a call, as it does
where code flushes them at the last event only, or where another choice is still being written.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from streamvcr import chunks
from streamvcr.streams.response import Response
from streamvcr.streams.stream import Stream

Words = dict[str, int]

_SAMPLE = 50  # Of the longest words. Looking for them all would be quadratic.
_LEAST_LETTERS = 4  # Fewer, like any digits, are found by chance in a usage report.


class Substance:
    def __init__(self, responses: Iterable[Response], undisturbed: Any) -> None:
        shown = repr(undisturbed)
        said = (words for response in responses for words in _words_of(response))
        self._held = [words for words in said if _holds(shown, words)]

    def is_in(self, result: Any) -> bool:
        shown = repr(result)
        return all(_holds(shown, words) for words in self._held)


def _holds(shown: str, words: Words) -> bool:
    return all(shown.count(word) >= count for word, count in words.items())


def _words_of(response: Response) -> Iterator[Words]:
    """Those of the text, the reasoning, the tools' names and their input, each by themselves."""
    if not (response.dialect and response.succeeded):
        return
    stream = Stream(response)
    counts: dict[object, Counter[str]] = defaultdict(Counter)
    for chunk in (chunk for choice in stream.choices for chunk in stream.chunks(choice)):
        if isinstance(chunk, chunks.TextDelta | chunks.ReasoningDelta | chunks.ToolCallDelta):
            for field in ("text", "name", "arguments_delta"):
                words = re.findall(r"[^\W\d]+", getattr(chunk, field, None) or "")
                counts[type(chunk), field].update(words)
    for count in counts.values():
        if sum(map(len, count)) >= _LEAST_LETTERS:
            yield {word: count[word] for word in sorted(count, key=len)[-_SAMPLE:]}
