"""vcrpy's filters and matchers, on our requests and responses.

Importing vcrpy is slow, so plain replay never imports this module.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from http.client import responses
from typing import Any

import vcr
from vcr.matchers import requests_match
from vcr.request import Request as VcrRequest

from streamvcr.cassettes.matching import Matcher
from streamvcr.cassettes.model import Request
from streamvcr.cassettes.options import VCR_FILTERS, Options, unknown_name
from streamvcr.errors import UsageError
from streamvcr.jsonio import Json
from streamvcr.streams.response import Response


class Filters:
    """Either returns None for an exchange that the user's hooks leave out."""

    def __init__(self, options: Options) -> None:
        settings = {name: getattr(options, name) for name in VCR_FILTERS}
        config = vcr.VCR(decode_compressed_response=True, **settings).get_merged_config()
        self._request = config["before_record_request"]
        self._response = config["before_record_response"]

    def request(self, request: Request) -> Request | None:
        filtered = self._request(to_vcr_request(request))
        return filtered and replace(from_vcr_request(filtered), any_origin=request.any_origin)

    def response(self, response: Response) -> Response | None:
        filtered = self._response(to_vcr_response(response))
        if filtered is None:
            return None
        after = from_vcr_response(filtered, response.url)
        if after.body == response.body:
            return replace(response, status=after.status, headers=after.headers)
        return replace(after, reads=after.frames(), ending=response.ending)


def matcher(match_on: Sequence[Any]) -> Matcher:
    """From the names of vcrpy's matchers, or functions of the same kind."""
    known = vcr.VCR().matchers
    for name in match_on:
        if not callable(name) and name not in known:
            raise UsageError(unknown_name("matcher", name, list(known)))
    chosen = [name if callable(name) else known[name] for name in match_on]
    return lambda sent, old: bool(requests_match(to_vcr_request(sent), to_vcr_request(old), chosen))


def to_vcr_request(request: Request) -> Any:
    return VcrRequest(request.method, request.url, request.body or None, dict(request.headers))


def from_vcr_request(request: Any) -> Request:
    headers = join_headers(request.headers)
    return Request(request.method, request.uri, headers, _as_bytes(request.body_bytes))


def to_vcr_response(response: Response) -> Json:
    return {
        "status": {"code": response.status, "message": responses.get(response.status, "")},
        "headers": {name: [value] for name, value in response.headers.items()},
        "body": {"string": response.body},
    }


def from_vcr_response(response: Json, url: str) -> Response:
    body, headers = _as_bytes(response["body"]["string"]), join_headers(response["headers"])
    return Response([body] if body else [], response["status"]["code"], headers, url=url)


def join_headers(headers: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> dict[str, str]:
    """vcrpy gives a header one value or several, as text or bytes."""
    return {
        _as_bytes(name).decode("latin-1").lower(): b", ".join(
            map(_as_bytes, values if isinstance(values, list | tuple) else [values])
        ).decode(errors="replace")
        for name, values in dict(headers).items()
    }


def _as_bytes(value: object) -> bytes:
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    return b"" if value is None else str(value).encode()
