"""A careful consumer of a chat stream over plain HTTP, in which one bug at a time is planted."""

import codecs
import json
import re
from contextlib import ExitStack

import httpx2

from streamvcr import parts

URL = "http://127.0.0.1:9/v1/chat/completions"


class Broken(Exception):
    pass


class Consumer:
    def __init__(self, bug=None):
        self.bug = bug
        self.client = httpx2.Client(timeout=None if bug == "has no timeout" else 5)

    def __call__(self):
        """An agent's turn: it runs any tool, asks again, and returns the parts of the answer."""
        said = []
        try:
            if arguments := self.with_one_retry("Weather?", said):
                self.with_one_retry(f"The tool got {arguments}", said)
            usage = parts.Usage()
            ending = [parts.TextEnd("t"), parts.Finish(parts.FinishReason("stop"), usage)]
        except (Broken, ValueError, httpx2.HTTPError) as error:
            ending = [parts.TextEnd("t")] * (self.bug != "leaves a part open") + [
                parts.error(error)
            ]
        return [
            parts.stream_start(),
            parts.TextStart("t"),
            parts.TextDelta("t", "".join(said)),
            *ending,
        ]

    def with_one_retry(self, prompt, said):
        before = len(said)
        try:
            return self.turn(prompt, said)
        except httpx2.TransportError:
            if self.bug != "repeats text after a retry":
                del said[before:]
            return self.turn(prompt, said)

    def turn(self, prompt, said):
        arguments, finished = "", False
        with ExitStack() as stack:
            request = self.client.build_request("POST", URL, json={"q": prompt, "stream": True})
            response = self.client.send(request, stream=True)
            if self.bug != "leaks the response":
                stack.callback(response.close)
            for event in self.events(response.raise_for_status()):
                if "error" in event:
                    if self.bug == "ignores an in-band error":
                        return arguments
                    raise Broken(event["error"])
                for choice in event["choices"]:
                    said.append(choice["delta"].get("content", ""))
                    for call in choice["delta"].get("tool_calls", ()):
                        arguments += call["function"]["arguments"]
                    finished |= bool(choice["finish_reason"])
        excused = arguments and self.bug == "runs a half-received tool call"
        if not (finished or excused or self.bug == "ignores truncation"):
            raise Broken("it ended early")
        return arguments

    def events(self, response):
        for line in self.lines(response):
            if line.startswith("data: ") and line != "data: [DONE]":
                try:
                    yield json.loads(line[6:])
                except ValueError:
                    if self.bug != "skips bad JSON":
                        raise

    def lines(self, response):
        decode, rest = codecs.getincrementaldecoder("utf-8")().decode, ""
        for read in response.iter_bytes():
            rest += (
                read.decode(errors="replace")
                if self.bug == "decodes each read alone"
                else decode(read)
            )
            *lines, rest = re.split(
                r"[\r\n\u2028]" if self.bug == "splits on U+2028" else r"[\r\n]", rest
            )
            yield from lines
