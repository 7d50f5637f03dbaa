"""Record, replay, snapshot and break LLM provider streams.

pytest imports this package in every run, so each name is loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamvcr import chunks as chunks
    from streamvcr import dialects as dialects
    from streamvcr import faults as faults
    from streamvcr import parts as parts
    from streamvcr.cassettes.files import load as load
    from streamvcr.cassettes.model import Cassette as Cassette
    from streamvcr.chaos.report import SweepFailure as SweepFailure
    from streamvcr.dialects import register_dialect as register_dialect
    from streamvcr.errors import CassetteError as CassetteError
    from streamvcr.errors import CassetteFailure as CassetteFailure
    from streamvcr.errors import CassetteMiss as CassetteMiss
    from streamvcr.errors import StreamvcrError as StreamvcrError
    from streamvcr.errors import UnknownDialectError as UnknownDialectError
    from streamvcr.errors import UsageError as UsageError
    from streamvcr.streams.contract import check_contract as check_contract
    from streamvcr.streams.faker import StreamProvider as StreamProvider
    from streamvcr.streams.forms import to_json as to_json
    from streamvcr.streams.message import Message as Message
    from streamvcr.streams.normalizer import anormalize as anormalize
    from streamvcr.streams.normalizer import normalize as normalize
    from streamvcr.streams.stream import Stream as Stream
    from streamvcr.taps.standalone import use_cassette as use_cassette

_SUBMODULES = ("chunks", "dialects", "faults", "parts")
_HOMES = {
    "Cassette": "cassettes.model",
    "CassetteError": "errors",
    "CassetteFailure": "errors",
    "CassetteMiss": "errors",
    "Message": "streams.message",
    "Stream": "streams.stream",
    "StreamProvider": "streams.faker",
    "StreamvcrError": "errors",
    "SweepFailure": "chaos.report",
    "UnknownDialectError": "errors",
    "UsageError": "errors",
    "anormalize": "streams.normalizer",
    "check_contract": "streams.contract",
    "load": "cassettes.files",
    "normalize": "streams.normalizer",
    "register_dialect": "dialects",
    "to_json": "streams.forms",
    "use_cassette": "taps.standalone",
}
__all__ = [*_SUBMODULES, *_HOMES]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for one of these.

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
