"""A test's traffic: where each request's answer comes from, and which faults it meets."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import msgspec

from streamvcr import dialects
from streamvcr.cassettes import credentials, files, urls
from streamvcr.cassettes.call import Call
from streamvcr.cassettes.cleaner import Cleaner
from streamvcr.cassettes.model import Cassette, Interaction, Request, Traffic
from streamvcr.cassettes.playback import Playback
from streamvcr.cassettes.recording import is_accident, settled
from streamvcr.cassettes.tape import Tape
from streamvcr.errors import (
    CassetteError,
    CassetteFailure,
    CassetteMiss,
    StreamvcrError,
    UsageError,
)
from streamvcr.streams.answering import answer_to
from streamvcr.streams.response import Response
from streamvcr.streams.script import Fault, Script
from streamvcr.streams.stream import Stream

Failure = TypeVar("Failure", bound=CassetteFailure)


class Deck(Traffic):
    """What `llm_cassette` and `use_cassette` give. Safe under threads and tasks."""

    def __init__(self, tape: Tape, cleaner: Cleaner | None = None) -> None:
        self.tape = tape
        self.options = tape.options
        self.cleaner = cleaner or Cleaner(tape.options)
        self.shelf = tape.shelf(tape.playable)
        for interaction in tape.playable if self._is_foreign else ():
            self.cleaner.learn_from(interaction.request)
        self.calls: list[Call] = []
        self.faults: dict[Fault, int] = {}
        """How many requests each has been given to."""
        self.failures: list[CassetteFailure] = []
        self.queue: deque[Stream] = deque()
        self.patience = 1.0
        self.read_recorded = self.in_teardown = self.suspended = False
        self.stand_in: Deck | None = None
        self.handed_out: list[object] = []
        """Responses, kept so that the garbage collector does not close what a client leaked."""
        self._retryable: dict[object, list[Call]] = {}
        self._lock = threading.RLock()

    @property
    def path(self) -> Path:
        return self.tape.path

    @property
    def _is_foreign(self) -> bool:
        return bool(self.tape.stored and self.tape.stored.foreign)

    @property
    def recorded(self) -> Cassette:
        """The file's content, with what this test has recorded so far, as a replay will find it."""
        self.read_recorded = True
        sources = (self.source_of(call) for call in self.calls if call.recording and self.tape.live)
        errors = self.options.record_errors
        if new := [i for i in sources if i and (errors or not is_accident(i.response))]:
            return Cassette([*self.tape.playable, *map(self.cleaner.redactor.again, new)])
        if self.tape.stored is None and not self.tape.path.exists():
            raise CassetteError("\n".join(self._no_cassette()))
        return self.tape.stored or files.load(self.tape.path)

    def enqueue(self, *streams: Stream) -> None:
        """Each answers one of the next requests, in the form that the request asks for."""
        for stream in streams:
            if not isinstance(stream, Stream):
                raise UsageError(f"enqueue takes a Stream, not {type(stream)!r}")
        self.queue += streams

    def assert_closed(self) -> None:
        """Fails unless every response has been read to its end or closed."""
        __tracebackhide__ = True
        if left := [number for number, call in enumerate(self.calls) if call.leaked]:
            raise AssertionError(f"the responses to requests {left} are still open")

    def arm(self, fault: Fault) -> None:
        with self._lock:
            self.faults[fault] = 0

    def fail(self, failure: Failure) -> Failure:
        """Notes a failure, so that catching it does not hide it."""
        failure.args = (self.cleaner.redactor.text(str(failure)),)
        self.failures.append(failure)
        return failure

    @property
    def goes_live(self) -> bool:
        return self.tape.live or self.options.record == "verify"

    def begin(self, sent: Request) -> Call | None:
        """None lets the request pass. If the call has a recording, its tap must send it."""
        __tracebackhide__ = True
        passes = self.options.passthrough and urls.is_named(sent.url, self.options.passthrough)
        if passes:
            return None
        if token := credentials.token_answer(sent):
            return self._exchange_token(sent, token)
        if self.suspended or not (request := self.cleaner.admit(sent)):
            return None
        with self._lock:
            call = Call(request, self.in_teardown)
            call.faults = self._due_faults()
            self._find_source(call)
            for fault in call.faults:
                self.faults[fault] += 1
            self.calls.append(call)
        if call.recording:
            self._check_credentials(sent)
        return call

    def play(self, call: Call) -> Playback:
        """For a call that has no recording, or whose recording is buffered and has ended."""
        __tracebackhide__ = True
        try:
            call.source = call.source or self.cleaner.interaction(call)
            if call.source is None:
                raise UsageError("before_record_response dropped a response that a fault needs")
            if not call.source.response.succeeded:
                self._keep_for_a_retry(call)
            script = Script(call.source.response, call.faults)
        except StreamvcrError as problem:
            raise self.fail(CassetteFailure(str(problem))) from None
        if call.source.response.succeeded and any(fault.breaks for fault in call.faults):
            with self._lock:
                self._retryable.setdefault(self.shelf.key(call.request), []).append(call)
        call.playback = Playback(script, self.options.speed, self.patience, self.fail)
        return call.playback

    def source_of(self, call: Call) -> Interaction | None:
        return call.source or (self.cleaner.interaction(call) if call.recording else None)

    @contextmanager
    def standing_in(self, interactions: list[Interaction]) -> Iterator["Deck"]:
        """Until this ends, a new deck takes all requests, and answers them from `interactions`."""
        replay_only = msgspec.structs.replace(
            self.options, record="none", speed=None, allow_repeats=True
        )
        tape = Tape(self.tape.path, replay_only, fallback=self.tape.fallback)
        tape.stored, tape.playable = Cassette(interactions), interactions
        self.stand_in = Deck(tape, self.cleaner)
        try:
            yield self.stand_in
        finally:
            self.stand_in.close_responses()
            self.stand_in = None

    def drifts(self) -> Iterator[str]:
        """One line for each request that only the tape's fallback could match."""
        for request, recorded in self.shelf.drifted:
            numbers = (n for n, call in enumerate(self.calls) if call.request is request)
            if (number := next(numbers, None)) is None:
                continue  # A token exchange, whose credentials are stand-ins.
            paths = [path for path, _, _ in self.shelf.differences(request, recorded)]
            places = ", ".join(paths[:3]) + " and more" * (len(paths) > 3)
            yield self.cleaner.redactor.text(f"request {number} differs at {places or 'match_on'}")

    def close_responses(self) -> None:
        """Ends the waits of any thread that the test left behind."""
        for call in self.calls:
            if call.playback:
                call.playback.close()

    def _requests(self) -> list[Request]:
        redactor = self.cleaner.redactor
        return [redactor.request(call.request) for call in self.calls]

    def _responses(self) -> list[Response]:
        responses = []
        for call in self.calls:
            if call.playback:
                response = settled(call.playback.received())
                unchecked = call.enqueued or self._is_foreign
                responses.append(
                    self.cleaner.redactor.response(response) if unchecked else response
                )
            elif source := self.source_of(call):
                responses.append(source.response)
        return responses

    def _due_faults(self) -> list[Fault]:
        """A fault that takes the stream's place leaves the others for the retry."""
        due = [
            fault
            for fault, given in self.faults.items()
            if fault.request <= len(self.calls) and given != fault.times
        ]
        return [fault for fault in due if fault.before_stream][:1] or due

    def _keep_for_a_retry(self, call: Call) -> None:
        """A stream's faults would prove nothing on the body of an error."""
        with self._lock:
            for fault in call.faults:
                self.faults[fault] -= not fault.before_stream
            call.faults = [fault for fault in call.faults if fault.before_stream]

    def _broken_attempt(self, request: Request) -> Call | None:
        attempts = self._retryable.get(self.shelf.key(request)) if self._retryable else None
        while attempts:
            if not (attempt := attempts.pop(0)).arrived_whole:
                return attempt
        return None

    def _find_source(self, call: Call) -> None:
        __tracebackhide__ = True
        request = call.request
        if attempt := self._broken_attempt(request):
            call.source, call.enqueued = attempt.source, attempt.enqueued
        elif self.queue:
            try:
                response = answer_to(self.queue.popleft().response, request.url, request.json)
            except StreamvcrError as problem:
                raise self.fail(CassetteFailure(f"Cannot enqueue: {problem}")) from None
            call.source, call.enqueued = Interaction(request, response), True
        elif source := self.shelf.take(request):
            call.source = source
            if self.options.record == "verify":
                call.recording = self.cleaner.recording(request)
        elif self.tape.live:
            call.recording = self.cleaner.recording(request)
        elif self.tape.stored is None and any(fault.before_stream for fault in call.faults):
            # The fault is the whole answer, so a test of an error status needs no file.
            nothing = Response([], 503, url=request.url, named_dialect=dialects.detect(request.url))
            call.source, call.enqueued = Interaction(request, nothing), True
        else:
            raise self.fail(CassetteMiss("\n".join(self._explain_miss(request))))

    def _exchange_token(self, request: Request, made_up: Response) -> Call:
        self.cleaner.learn_from(request)
        if not self.goes_live:
            # Other tools record these.
            recorded = self.shelf.take(request) if self._is_foreign else None
            return Call(request, source=recorded or Interaction(request, made_up))
        return Call(request, recording=self.cleaner.recording(request))

    def _check_credentials(self, request: Request) -> None:
        __tracebackhide__ = True
        self.cleaner.secrets.learn_environment()  # The test may undo its changes before we write.
        if credentials.has_placeholder(request):
            raise self.fail(
                CassetteFailure(
                    f"Cannot record {request.method} {self.cleaner.redactor.url(request.url)}: its "
                    "client was made during a replay, with a placeholder key. Set the real key."
                )
            )

    def _explain_miss(self, request: Request) -> list[str]:
        request = replace(self.cleaner.redactor.request(request), any_origin=request.any_origin)
        head = f"No recording answers {request.method} {request.url}"
        if self.tape.stored is None:
            return [head, *self._no_cassette()]
        mode = "once" if self.tape.stored.unfinished else "new_episodes"
        shelf = self.shelf
        if self._is_foreign:  # Before the diff is cut short, which could leave part of a secret.
            clean = self.cleaner.redactor.request
            shelf = self.tape.shelf(
                [replace(i, request=clean(i.request)) for i in shelf.interactions]
            )
        explanation = shelf.explain(request)
        return [
            head,
            f"Cassette: {self.path}",
            *explanation,
            f"Record it: {self.tape.command(mode)}",
        ]

    def _no_cassette(self) -> list[str]:
        from difflib import get_close_matches

        path = self.tape.path
        near = get_close_matches(path.name, [file.name for file in path.parent.glob("*")], 1, 0.8)
        hint = [f"Was the test renamed? There is {near[0]} in that folder."] if near else []
        return [f"There is no cassette {path}", *hint, f"Record it: {self.tape.command('once')}"]
