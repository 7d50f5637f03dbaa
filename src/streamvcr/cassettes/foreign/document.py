"""A whole file of vcrpy's or cassetter's: its interactions, and what it takes to write it again."""

import gzip
import json
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, Literal

import msgspec

from streamvcr import jsonio, limits
from streamvcr.cassettes.audit import Audit
from streamvcr.cassettes.foreign import entries, plain_yaml
from streamvcr.cassettes.model import Cassette
from streamvcr.jsonio import Json

Syntax = Literal["yaml", "json", "toml"]

_JSON = re.compile(rb'\s*\{\s*"')
_TOML = re.compile(rb"(\s*#.*\n)*\s*(version *=|\[\[interactions)")
_CASSETTER_STATUS = re.compile(rb"\n    status: \d")


class _File(msgspec.Struct):
    interactions: list[entries.Entry]
    unfinished: bool = False


@dataclass(frozen=True)
class Form:
    syntax: Syntax
    gzipped: bool
    style: entries.Style = "vcrpy"
    columns: bool = False
    """It has a list of `requests` and one of `responses`, as vcrpy holds them in memory."""
    rest: Json = field(default_factory=lambda: {"version": 1})
    """The other top-level keys, such as cassetter's gRPC and WebSocket traffic."""

    @classmethod
    def named_by(cls, path: PurePath) -> "Form":
        gzipped = path.suffix == ".gz"
        suffix = PurePath(path.stem).suffix if gzipped else path.suffix
        if suffix == ".toml":
            return cls("toml", gzipped, "cassetter-toml")
        return cls("json" if suffix == ".json" else "yaml", gzipped)


def parse(data: bytes, gzipped: bool) -> tuple[Cassette, Form]:
    """Raises `ValueError`, naming the place."""
    syntax: Syntax = "json" if _JSON.match(data) else "toml" if _TOML.match(data) else "yaml"
    rest = _loads(data, syntax)
    if not isinstance(rest, dict) or not rest.keys() & {"interactions", "requests"}:
        raise ValueError("it is not a cassette: it has no `interactions`")
    columns = "interactions" not in rest
    listed = _join_columns(rest) if columns else rest.pop("interactions")
    known = {"interactions": listed, "unfinished": rest.pop("unfinished", False)}
    file = msgspec.convert(known, _File, strict=False)
    interactions, size = [], 0
    for number, entry in enumerate(file.interactions):
        try:
            interactions.append(interaction := entry.read())
        except (ValueError, TypeError) as problem:
            raise ValueError(f"{problem} - in `$.interactions[{number}]`") from None
        size += len(interaction.request.body) + sum(map(len, interaction.response.reads))
        if size > len(data) + limits.DECOMPRESSED_BYTES:
            limit = limits.DECOMPRESSED_BYTES >> 20
            raise ValueError(f"its bodies expand to over the limit of {limit} MiB")
    usual: entries.Style = "cassetter-toml" if syntax == "toml" else "vcrpy"
    style = next((entry.style for entry in file.interactions if entry.style != "vcrpy"), usual)
    cassette = Cassette(interactions, file.unfinished, foreign=True)
    return cassette, Form(syntax, gzipped, style, columns, rest)


def render(cassette: Cassette, form: Form) -> bytes:
    """Without secrets. Raises `ValueError` for what the form cannot hold."""
    cassette = (audit := Audit()).cassette(cassette)
    listed = [entries.write(interaction, form.style) for interaction in cassette.interactions]
    document: Json = {"interactions": listed}
    if form.columns:
        document = {f"{side}s": [e[side] for e in listed] for side in ("request", "response")}
    if cassette.unfinished:
        document["unfinished"] = True
    audit.values([form.rest])
    version_first = form.style.startswith("cassetter")
    data = _dumps(form.rest | document if version_first else document | form.rest, form)
    return gzip.compress(data, mtime=0) if form.gzipped else data


def _join_columns(document: Json) -> list[Json]:
    match document.pop("requests"), document.pop("responses", None):
        case list(requests), list(responses) if len(requests) == len(responses):
            return [{"request": a, "response": b} for a, b in zip(requests, responses, strict=True)]
    raise ValueError("its `requests` and `responses` are not lists of one length")


def _loads(data: bytes, syntax: Syntax) -> Any:
    if syntax == "yaml":
        by_cassetter = data.startswith(b"version:") and _CASSETTER_STATUS.search(data)
        return plain_yaml.loads(data, version_1_2=bool(by_cassetter))
    return jsonio.loads(data) if syntax == "json" else tomllib.loads(data.decode())


def _dumps(document: Json, form: Form) -> bytes:
    if form.syntax == "yaml":
        return plain_yaml.dumps(document, blocks=form.style != "vcrpy")
    if form.syntax == "toml":
        import tomli_w

        return tomli_w.dumps(document).encode()
    try:
        return json.dumps(document, indent=4).encode() + b"\n"
    except TypeError:
        raise ValueError("vcrpy's JSON cannot hold a binary body. Use a .yaml file") from None
