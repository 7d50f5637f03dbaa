"""`Stream`: one response, read at whichever layer a test needs."""

from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import replace

from streamvcr import dialects
from streamvcr.chunks import LlmResponseChunk
from streamvcr.errors import UsageError
from streamvcr.parts import StreamPart
from streamvcr.streams.chunker import Chunker
from streamvcr.streams.decoding import decode, dialect_of
from streamvcr.streams.encoding import encode
from streamvcr.streams.message import Message, fold
from streamvcr.streams.normalizer import Normalizer
from streamvcr.streams.response import Ending, Response
from streamvcr.streams.script import Fault, Script


class Stream:
    def __init__(self, response: Response) -> None:
        self.response = response

    @classmethod
    def from_bytes(cls, body: bytes | Iterable[bytes], dialect: str | None = None) -> "Stream":
        """From a body or its reads. The dialect is detected when it is not given."""
        if isinstance(body, str):
            raise UsageError("from_bytes takes bytes or an iterable of reads, not str")
        reads = [body] if isinstance(body, bytes | bytearray | memoryview) else body
        named = dialects.named(dialect) if dialect else None
        return cls(Response([bytes(read) for read in reads], named_dialect=named))

    @classmethod
    def from_chunks(
        cls, chunks: Iterable[LlmResponseChunk], dialect: str = "openai-chat"
    ) -> "Stream":
        """A synthetic stream. Without a `MessageStop`, it is one that was cut short."""
        return cls(encode(list(chunks), dialects.named(dialect)))

    @property
    def dialect(self) -> str:
        return dialect_of(self.response).name

    @property
    def status(self) -> int:
        return self.response.status

    @property
    def headers(self) -> dict[str, str]:
        return dict(self.response.headers)

    @property
    def ending(self) -> Ending:
        return self.response.ending

    @property
    def choices(self) -> list[int]:
        """The values that `choice=` takes."""
        decode(self.response, out := Chunker())
        return sorted(out.choices)

    def chunks(self, choice: int = 0) -> list[LlmResponseChunk]:
        decode(self.response, out := Chunker(), choice)
        _check_choice(choice, out.choices)
        return out.chunks

    def parts(self, include_raw_chunks: bool = False, choice: int = 0) -> list[StreamPart]:
        out = Normalizer(self.response.dialect)
        decode(self.response, out, choice, raw=include_raw_chunks)
        _check_choice(choice, out.choices)
        return out.finish()

    def message(self, choice: int = 0) -> Message:
        return fold(self.parts(choice=choice))

    def to_bytes(self, dialect: str | None = None, choice: int = 0) -> bytes:
        """The exact body, or the same answer in another dialect."""
        if dialect is None or dialects.named(dialect) is self.response.dialect:
            return self.response.body
        return Stream.from_chunks(self.chunks(choice), dialect).to_bytes()

    def inject(self, *faults: Fault) -> "Stream":
        """A new stream with these faults from `streamvcr.faults`."""
        replacing = [fault for fault in faults if fault.before_stream]
        damaged, fired = Script(self.response, replacing[:1] or faults).outcome()
        for fault in faults:
            if fault not in fired:
                raise UsageError(f"{fault} never fires, because the stream ends before it")
        harmless = [fault for fault in faults if not fault.breaks]

        def again(response: Response) -> Response:
            return Script(response, harmless).outcome()[0]

        return Stream(replace(damaged, injected=[*damaged.injected, again]))

    def __iter__(self) -> Iterator[LlmResponseChunk]:
        return iter(self.chunks())

    async def __aiter__(self) -> AsyncIterator[LlmResponseChunk]:
        for chunk in self.chunks():
            yield chunk

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Stream):
            return NotImplemented
        return self._value() == other._value()

    def __hash__(self) -> int:
        return hash(self._value())

    def __repr__(self) -> str:
        dialect = self.response.dialect.name if self.response.dialect else "unknown dialect"
        size = sum(map(len, self.response.reads))
        return f"<Stream {dialect}, status {self.status}, {size} bytes, {self.ending}>"

    def _value(self) -> tuple[int, bytes, str]:
        return self.status, self.response.body, self.ending


def _check_choice(choice: int, choices: set[int]) -> None:
    if choice not in choices:
        raise UsageError(f"there is no choice {choice}; the stream has {sorted(choices)}")
