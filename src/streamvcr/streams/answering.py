"""Turns a response into the answer to another request."""

from dataclasses import replace
from typing import Any

from streamvcr import dialects
from streamvcr.chunks import Usage
from streamvcr.dialects import Answer
from streamvcr.streams.encoding import encode
from streamvcr.streams.response import Response
from streamvcr.streams.stream import Stream


def answer_to(response: Response, url: str, body: Any) -> Response:
    """In the request's dialect and framing. If it fits already, it keeps its exact bytes."""
    body = body if isinstance(body, dict) else {}
    own, wanted = response.dialect, dialects.detect(url)
    if own and wanted and response.succeeded:
        chunks = Stream(response).chunks()
        answer = Answer(usage=next((chunk for chunk in chunks if isinstance(chunk, Usage)), None))
        same_form = own is wanted and wanted.requested_framing(url, body) is response.framing
        if not (same_form and wanted.adapt(replace(answer), url, body) == answer):
            encoded = encode(chunks, wanted, (url, body))
            for inject in response.injected:
                encoded = inject(encoded)
            response = replace(encoded, ending=response.ending)
    headers = {"content-type": response.framing.content_type} | response.headers
    return replace(response, headers=headers, url=url)
