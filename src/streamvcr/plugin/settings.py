"""The command-line options and ini settings."""

from typing import Any, Literal

import pytest

MODES = ("none", "once", "new_episodes", "all", "verify")

_Kind = Literal["string", "bool", "linelist", "float"]
_OPTIONS: dict[str, tuple[_Kind, str]] = {
    "record": ("string", "Default for --llm-record"),
    "record_errors": ("bool", "Keep 401, 403, 429 and 5xx responses in recordings"),
    "ignore": ("linelist", "Request fields to leave out of matching, such as $.metadata.user_id"),
    "passthrough": ("linelist", "Hosts that are neither recorded nor blocked"),
    "allow_loopback": ("bool", "Let a connection that no tap caught go to loopback"),
    "allow_repeats": ("bool", "Let one recording answer a request again"),
    "allow_unplayed": ("bool", "Let a test pass with recorded requests left over"),
    "speed": ("float", "Replay recorded timing: 1.0 is real time"),
    "max_age": ("string", "Age at which a cassette is old, such as 30d"),
    "keep_headers": ("linelist", "More headers to keep in cassettes"),
    "credentials": ("linelist", "More environment variables that hold credentials"),
    "upstream": ("string", "Base URL of the provider that llm_server records from"),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("streamvcr", "recorded LLM streams")
    group.addoption(
        "--llm-record",
        choices=MODES,
        help="none (default): replay only; once: record missing cassettes; new_episodes: record "
        "missing requests; all: record again; verify: compare recordings with the live provider",
    )
    group.addoption(
        "--llm-prune",
        action="store_true",
        help="after a full, passing run, delete the cassettes that no test uses",
    )
    parser.addini("llm_cassette_dir", "Folder for cassettes, from the root", default="cassettes")
    parser.addini("llm_adopt_vcr", "Play the tests that are marked vcr", "bool", default=False)
    for name, (kind, text) in _OPTIONS.items():
        parser.addini(f"llm_{name}", text, kind, default=None)


def read(config: pytest.Config) -> dict[str, Any]:
    """The cassette options that the ini file sets."""
    try:
        given = {name: config.getini(f"llm_{name}") for name in _OPTIONS}
        config.getini("llm_cassette_dir")
    except (TypeError, ValueError) as problem:
        raise pytest.UsageError(f"a streamvcr setting is wrong: {problem}") from None
    options = {name: value for name, value in given.items() if value is not None}
    if options:
        from streamvcr.cassettes.options import read_options
        from streamvcr.errors import UsageError

        try:
            read_options(options)
        except UsageError as problem:
            raise pytest.UsageError(
                f"in the llm_ settings of {config.inipath}: {problem}"
            ) from None
    return options


def adopts_vcr(config: pytest.Config) -> bool:
    try:
        return bool(config.getini("llm_adopt_vcr"))
    except (TypeError, ValueError) as problem:
        raise pytest.UsageError(f"the setting llm_adopt_vcr is wrong: {problem}") from None


def misspelt(warning: str) -> str | None:
    """The error for pytest's warning of an unknown setting, if it looks like one of ours."""
    name = warning.removeprefix("Unknown config option: ").strip()
    if name == warning.strip() or not name.startswith("llm_"):
        return None
    from streamvcr.cassettes.options import unknown_name

    known = [f"llm_{name}" for name in (*_OPTIONS, "cassette_dir", "adopt_vcr")]
    return unknown_name("setting", name, known)
