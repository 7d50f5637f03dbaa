"""What a cassette holds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from streamvcr import jsonio
from streamvcr.errors import UsageError
from streamvcr.streams.response import Response
from streamvcr.streams.stream import Stream


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    """Names are lower case."""
    body: bytes = b""
    any_origin: bool = field(default=False, repr=False, compare=False)
    """It came through the server, so the host that it names means nothing."""

    @property
    def json(self) -> Any:
        """The body's value, or None if it is not JSON."""
        return jsonio.loads_or_none(self.body) if self.body else None


@dataclass(frozen=True, eq=False)
class Interaction:
    request: Request
    response: Response
    recorded_at: datetime | None = None
    in_teardown: bool = False
    """A fixture made the request after the test's body had ended."""

    def content(self) -> object:
        """What was said, without how or when it arrived."""
        request, response = self.request, self.response
        sent = request.method, request.url, sorted(request.headers.items())
        body = jsonio.dumps(value) if (value := request.json) is not None else request.body
        received = response.status, sorted(response.headers.items()), response.ending
        return repr((sent, received, self.in_teardown)), body, response.body


class Traffic(ABC):
    """Requests and their responses, in the order in which they were sent."""

    @abstractmethod
    def _requests(self) -> list[Request]: ...

    @abstractmethod
    def _responses(self) -> list[Response]: ...

    @property
    def requests(self) -> list[Request]:
        return self._requests()

    @property
    def responses(self) -> list[Stream]:
        """Every response, including errors and those that are not streams."""
        return [Stream(response) for response in self._responses()]

    @property
    def streams(self) -> list[Stream]:
        """The responses that streamed under a successful status."""
        return [Stream(response) for response in self._responses() if response.streamed]

    @property
    def stream(self) -> Stream:
        """The only stream."""
        match self.streams:
            case [only]:
                return only
            case []:
                raise UsageError(f"there is no stream; .responses is {self.responses}")
            case several:
                raise UsageError(f"there are {len(several)} streams; pick one from .streams")


@dataclass(frozen=True)
class Cassette(Traffic):
    interactions: list[Interaction] = field(default_factory=list)
    unfinished: bool = False
    """The test that recorded it failed."""
    test: str | None = None
    """The test that owns it."""
    name: str | None = None
    """The name under which tests share it."""
    foreign: bool = False
    """Another tool wrote it, so it may hold secrets."""

    def _requests(self) -> list[Request]:
        return [interaction.request for interaction in self.interactions]

    def _responses(self) -> list[Response]:
        return [interaction.response for interaction in self.interactions]
