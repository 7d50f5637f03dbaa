"""A cassette's options."""

import difflib
import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Annotated, Any, Literal

import msgspec

from streamvcr.cassettes.jsonpath import parse_path
from streamvcr.cassettes.urls import split_upstream
from streamvcr.errors import UsageError

Mode = Literal["none", "once", "new_episodes", "all", "verify"]

VCR_FILTERS = (
    "filter_headers",
    "filter_query_parameters",
    "filter_post_data_parameters",
    "filter_nested_post_data_parameters",
    "before_record_request",
    "before_record_response",
)
_UNITS = {"h": "hours", "d": "days", "w": "weeks"}


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """docs/options.md says what each does."""

    record: Mode = "none"
    record_errors: bool = False
    ignore: Sequence[str] = ()
    passthrough: Sequence[str] = ()
    allow_loopback: bool = True
    allow_repeats: bool = False
    allow_unplayed: bool = False
    speed: Annotated[float, msgspec.Meta(gt=0)] | None = None
    max_age: str | None = None
    keep_headers: Sequence[str] = ()
    credentials: Sequence[str] = ()
    secrets: Sequence[str | None] = ()  # A replay may lack the variable that gives one.
    upstream: str | None = None

    match_on: Sequence[Any] = ()
    filter_headers: Sequence[Any] = ()
    filter_query_parameters: Sequence[Any] = ()
    filter_post_data_parameters: Sequence[Any] = ()
    filter_nested_post_data_parameters: bool = False
    filter_sensitive_data: Any = ()
    before_record_request: Any = None
    before_record_response: Any = None

    @property
    def age_limit(self) -> timedelta | None:
        if self.max_age is None:
            return None
        if not (found := re.fullmatch(r"(\d{1,6}) ?([hdw])|(\d{1,6})", self.max_age.strip())):
            raise UsageError(f"max_age is like 12h, 30d or 8w, not {self.max_age!r}")
        return timedelta(**{_UNITS[found[2] or "d"]: int(found[1] or found[3])})


_DEFAULTS = Options()


def read_options(given: Mapping[str, Any]) -> Options:
    for name in given:
        if name not in Options.__struct_fields__:
            raise UsageError(unknown_name("option", name, Options.__struct_fields__))
    if not given:
        return _DEFAULTS
    try:
        options = msgspec.convert(given, Options)
    except msgspec.ValidationError as problem:
        raise UsageError(f"wrong option: {str(problem).replace('$.', '')}") from None
    for path in options.ignore:
        parse_path(path)
    if options.upstream:
        split_upstream(options.upstream)
    _ = options.age_limit  # A mistake shows now, not when a cassette first gets old.
    return options


def unknown_name(what: str, name: str, known: Sequence[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"There are: {', '.join(known)}."
    return f"unknown {what} {name!r}. {hint}"
