"""Makes live traffic fit to keep and to show: decoded, filtered and without secrets."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING

from streamvcr.cassettes.call import Call
from streamvcr.cassettes.model import Interaction, Request
from streamvcr.cassettes.options import VCR_FILTERS, Options
from streamvcr.cassettes.recording import Recording, settled
from streamvcr.cassettes.redaction import Redactor
from streamvcr.cassettes.secrets import Secrets
from streamvcr.errors import CassetteError

if TYPE_CHECKING:
    from streamvcr.cassettes.vcr_bridge import Filters


class Cleaner:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._has_filters = any(getattr(options, name) for name in VCR_FILTERS)
        sensitive = options.filter_sensitive_data
        pairs = sensitive.items() if isinstance(sensitive, Mapping) else sensitive
        values = [value() if callable(value) else value for _, value in pairs]
        self.secrets = Secrets([*options.secrets, *values], options.credentials)
        self._redactor = Redactor(self.secrets, options.keep_headers)
        self._lock = threading.Lock()
        self._unread: list[Request] = []
        self._finished: dict[Call, Interaction | None] = {}
        self._arriving: list[Recording] = []

    def admit(self, request: Request) -> Request | None:
        """The request as it is matched and kept, or None if the user's filters leave it out."""
        self.learn_from(request)
        return self._filters.request(request) if self._has_filters else request

    def learn_from(self, request: Request) -> None:
        self._unread.append(request)

    def recording(self, request: Request) -> Recording:
        """A new one, whose cookies and tokens will be learned."""
        self._arriving.append(recording := Recording(request.url))
        return recording

    @property
    def redactor(self) -> Redactor:
        """Knows every credential so far. A plain replay never needs it, so it learns late."""
        self.secrets.learn_environment()
        with self._lock:
            while self._unread:
                self.secrets.learn_request(self._unread.pop())
            for recording in self._arriving.copy():
                if recording.ending:
                    self._arriving.remove(recording)
                with suppress(CassetteError):  # The verdict reports a body that cannot be read.
                    self.secrets.learn_response(recording.response())
        return self._redactor

    def interaction(self, call: Call) -> Interaction | None:
        """A live call so far, or None if the user's filters leave it out."""
        if call in self._finished:
            return self._finished[call]
        assert call.recording
        ended = call.recording.ending is not None
        response, interaction = self._filters.response(call.recording.response()), None
        if response and response.headers.get("content-encoding", "identity") != "identity":
            raise CassetteError(
                f"a response has the content coding {response.headers['content-encoding']!r}, "
                "which cannot be decoded, so it cannot be checked for secrets"
            )
        if response:
            now = datetime.now(UTC).replace(microsecond=0)
            raw = Interaction(call.request, settled(response), now, call.in_teardown)
            interaction = self.redactor.interaction(raw)
        if ended:
            self._finished[call] = interaction
        return interaction

    @cached_property
    def _filters(self) -> "Filters":
        from streamvcr.cassettes.vcr_bridge import Filters

        return Filters(self._options)
