"""Small vcrpy cassettes with synthetic streams."""

import gzip
import hashlib
import json

import yaml

from streamvcr import Stream
from support.provider import text_chunks

URL = "http://127.0.0.1:9/v1/chat/completions"


def fake_key(prefix="sk-proj-"):
    return prefix + hashlib.sha256(prefix.encode()).hexdigest()[:40]


def sse(*deltas):
    return Stream.from_chunks(text_chunks(*deltas)).to_bytes()


def request_body(prompt):
    return {"model": "m", "messages": [{"role": "user", "content": prompt}], "stream": True}


def entry(*deltas, prompt="Hi", url=URL, sent=(), received=(), body=None):
    """`sent` and `received` are more headers."""
    return {
        "request": {
            "body": json.dumps(request_body(prompt)),
            "headers": _listed({"Content-Type": "application/json", **dict(sent)}),
            "method": "POST",
            "uri": url,
        },
        "response": {
            "body": {"string": sse(*deltas).decode() if body is None else body},
            "headers": _listed({"Content-Type": "text/event-stream", **dict(received)}),
            "status": {"code": 200, "message": "OK"},
        },
    }


def _listed(headers):
    return {name: [value] for name, value in headers.items()}


def write(path, *entries, document=None):
    document = document or {"interactions": list(entries), "version": 1}
    text = json.dumps(document, indent=4) if ".json" in path.suffixes else yaml.dump(document)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def texts(cassette):
    return [stream.message().text for stream in cassette.streams]
