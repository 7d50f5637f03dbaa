"""One request of a test, and what became of it."""

from dataclasses import dataclass, field

from streamvcr.cassettes.model import Interaction, Request
from streamvcr.cassettes.playback import Playback
from streamvcr.cassettes.recording import Recording, settled
from streamvcr.streams.script import Fault


@dataclass(eq=False)
class Call:
    request: Request
    in_teardown: bool = False
    source: Interaction | None = None
    """Its undamaged answer. A live call has one only once its response has been prepared."""
    recording: Recording | None = None
    """Set if it goes live."""
    faults: list[Fault] = field(default_factory=list)
    playback: Playback | None = None
    """Set unless the client reads the live response itself."""
    enqueued: bool = False

    @property
    def buffered(self) -> bool:
        """Faults need the whole live response before the client gets any of it."""
        return bool(self.faults or self.source)

    @property
    def closed(self) -> bool:
        delivery = self.playback or self.recording
        return delivery is None or delivery.ending is not None

    @property
    def arrived_whole(self) -> bool:
        """In spite of its faults, as after a stall that the client sat out."""
        if not (self.playback and self.source):
            return False
        received = settled(self.playback.received())
        return received.ending == "complete" and received.body == self.source.response.body

    @property
    def leaked(self) -> bool:
        """The server cannot tell: it learns too late, or never, that its client has closed."""
        return not (self.closed or self.request.any_origin)
