"""llm_snapshot: its files, its views, and what may never delete them."""

import json

import pytest
from support.provider import Reply, says

SNAPSHOT = "__snapshots__/test_a/test_it.jsonl"
HEAD = """
    from dataclasses import dataclass
    import pydantic
    from streamvcr import Stream, chunks, parts
    from syrupy.filters import props
    from syrupy.matchers import path_type
    from support.provider import text_chunks
    def said(*deltas): return Stream.from_chunks(text_chunks(*deltas))
    @dataclass
    class Start: id: str
    @dataclass
    class End: id: str
    class Model(pydantic.BaseModel):
        type: str
        n: float
    def test_it(llm_snapshot):
        assert {} == llm_snapshot{}
"""


def snapshot(suite, value, call=""):
    suite.write(HEAD.format(value, call))
    suite.run("--snapshot-update", passed=1)
    return [json.loads(line) for line in suite.files()[SNAPSHOT].decode().splitlines()]


@pytest.mark.parametrize(
    ("value", "lines"),
    [
        ("iter([chunks.TextDelta(0, 'a')])", [{"TextDelta": {"index": 0, "text": "a"}}]),
        ("[Start('1'), End('1')]", [{"$class": "Start", "id": "1"}, {"$class": "End", "id": "1"}]),
        ("[Model(type='m', n=1.5)]", [{"type": "m", "n": 1.5}]),
        ("{'a': (1, {2}), 'b': float('nan')}", [{"a": [1, [2]], "b": "nan"}]),
        (r"['a\r\n\u2028\x85潮', '\ud83c']", ["a\r\n\u2028\x85潮", "\ud83c"]),
        ("[{'type': 'text-delta', 'text': 'a'}]", [{"type": "text-delta", "text": "a"}]),
        ("[]", []),
    ],
)
def test_each_item_is_one_line_of_json(suite, value, lines):
    assert snapshot(suite, value) == lines
    suite.run(passed=1)


def test_a_stream_and_its_parts_in_either_form_are_one_snapshot(suite):
    assert snapshot(suite, "said('a')")[3] == {"type": "text-delta", "id": "text-0", "delta": "a"}
    for same in ("said('a').parts()", "[streamvcr.to_json(p) for p in said('a').parts()]"):
        suite.write(HEAD.format(same, ""))
        suite.run(passed=1)


def test_a_stream_shows_every_choice(suite):
    event = '{"choices":[{"index":%d,"delta":{"content":"c%d"},"finish_reason":"stop"}]}'
    body = "".join(f"data: {event % (n, n)}\n\n" for n in (0, 1)).encode()
    lines = snapshot(suite, f"Stream.from_bytes({body})")
    assert [line["delta"] for line in lines if "delta" in line] == ["c0", "c1"]


@pytest.mark.parametrize("form", ["p", "streamvcr.to_json(p)"])
def test_parts_that_break_the_contract_are_never_written(suite, form):
    suite.write(HEAD.format(f"[{form} for p in said('a').parts() if type(p) != parts.TextEnd]", ""))
    suite.run("--snapshot-update", failed=1).stdout.fnmatch_lines(["*'text-0' is still open*"])
    assert suite.files() == {}


def test_syrupys_filters_apply_to_each_item(suite):
    call = "(exclude=props('id'), matcher=path_type({'at.n': (int,)}))"
    assert snapshot(suite, "[{'id': 1, 'at': {'n': 2, 'm': 3}}]", call) == [
        {"at": {"n": "int", "m": 3}}
    ]


def test_merged_joins_deltas_and_numbers_ids(suite):
    lines = snapshot(suite, "said('a', 'b')", "(view='merged')")
    assert lines[1]["id"] == "<id-1>"
    assert lines[3] == {"type": "text-delta", "id": "<id-2>", "delta": "ab"}
    for value, passes in [("said('ab')", 1), ("said('a', 'c')", 0)]:
        suite.write(
            HEAD.format(f"{value}.parts()[:-1] + said('a', 'b').parts()[-1:]", "(view='merged')")
        )
        suite.run(passed=passes, failed=1 - passes)


def test_the_views_keep_what_matters_of_a_packages_own_events(suite):
    call = {"id": "c7", "name": "cancel", "args": {"order_id": "123", "type": "fast"}}
    events = [call, {"name": "Alice", "finish_reason": "tool_calls"}]
    assert snapshot(suite, events, "(view='merged')") == [{**call, "id": "<id-1>"}, events[1]]
    assert snapshot(suite, events, "(view='shape')") == [
        {"id": "<string>", "name": "cancel", "args": "<object>"},
        {"name": "<string>", "finish_reason": "tool_calls"},
    ]


def test_the_secrets_of_llm_config_hold_without_a_cassette(suite):
    suite.pytester.makeconftest("""
        import pytest
        @pytest.fixture
        def llm_config(): return {"secrets": ["hunter2"]}
    """)
    assert snapshot(suite, "'Say hunter2'") == ["Say <redacted:secret>"]


def test_shape_survives_a_new_recording_but_not_a_new_kind_of_answer(suite, provider):
    suite.write("""
        def test_it(llm_cassette, llm_snapshot):
            ask()
            assert llm_cassette.stream == llm_snapshot(view="shape")
            assert llm_cassette.stream.chunks() == llm_snapshot(view="shape")
    """)
    suite.run("--llm-record=once", "--snapshot-update", passed=1)
    provider.default = lambda seen: says(seen, *"other words")
    suite.run("--llm-record=all", passed=1)
    for reason, passes in [(b'"length"', 1), (b'"content_filter"', 0)]:
        provider.default = lambda seen, reason=reason: Reply(
            [piece.replace(b'"stop"', reason) for piece in says(seen, "a").pieces]
        )
        suite.run("--llm-record=all", passed=passes, failed=1 - passes)
    provider.default = says
    suite.run("--llm-record=all", failed=1)


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        (
            "said('a', 'x' * 3000 + 'b')",
            "said('a', 'x' * 3000 + 'c')",
            [
                "*Part 4 (text-delta) is the first*",
                "*$.delta",
                '*snapshot: …x*b"',
                '*received: …x*c"',
            ],
        ),
        ("said('a', 'bc')", "said('ab', 'c')", ["*Only the delta boundaries moved*"]),
        ("[{'n': 1}]", "[{'n': True}]", ["*$.n", "*snapshot: 1", "*received: true"]),
        ("['a', 1]", "['a']", ["*Item 1*", "*received: (absent)"]),
        ("said(*'a' * 100_000)", "said(*'b' * 100_000)", ["*Part 3*", "*100000 differ*"]),
    ],
)
def test_a_failure_shows_the_first_difference_briefly(suite, old, new, lines):
    snapshot(suite, old)
    suite.write(HEAD.format(new, ""))
    result = suite.run(failed=1)
    result.stdout.fnmatch_lines(lines)
    assert len(result.stdout.str()) < 4000


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text.rstrip(),
        lambda text: "\n\n".join(json.dumps(json.loads(x), indent=2) for x in text.splitlines()),
    ],
)
def test_a_snapshot_passes_and_is_kept_however_it_was_saved(suite, save):
    snapshot(suite, "said('é')")
    (suite.path / SNAPSHOT).write_bytes(save(suite.files()[SNAPSHOT].decode()).encode())
    before = suite.files()
    suite.run(passed=1)
    suite.run("--snapshot-update", passed=1)
    assert suite.files() == before


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'"a"\n<<<<<<< HEAD\n', "line 2, column 1: it has merge-conflict markers"),
        (b"version https://git-lfs.github.com/spec/v1\n", "it is a Git LFS pointer"),
        (b'"a"\n"\xe9"\n', "line 2, column 2: it is not UTF-8"),
        (b'"a"\n{"b"\n', "it is not JSON: * line 3"),
    ],
)
def test_a_damaged_snapshot_names_file_place_and_cause(suite, content, message):
    snapshot(suite, "['a', 'é']")
    (suite.path / SNAPSHOT).write_bytes(content)
    suite.run(failed=1).stdout.fnmatch_lines([f"*test_it.jsonl: {message}*"])
    suite.run("--snapshot-update", passed=1)
    suite.run(passed=1)


def test_update_alone_rebuilds_snapshots_offline(suite, provider):
    suite.write("def test_it(llm_cassette, llm_snapshot): assert ask() == llm_snapshot")
    suite.run("--llm-record=once", "--snapshot-update", passed=1)
    before = suite.files()
    (suite.path / SNAPSHOT).unlink()
    suite.run(failed=1).stdout.fnmatch_lines(["*There is no snapshot*"])
    suite.run("--snapshot-update", passed=1)
    assert (suite.files(), len(provider.seen)) == (before, 1)


THREE = """
    def test_one(llm_snapshot, snapshot):
        assert 1 == llm_snapshot
        assert 1 == snapshot
    @pytest.mark.filterwarnings("default")
    def test_two(llm_snapshot):
        {}
        assert 2 == llm_snapshot
    def test_three(llm_snapshot):
        assert 3 == llm_snapshot
"""


@pytest.mark.parametrize(
    ("trouble", "arguments"),
    [
        ("1 / 0", []),
        ("1 / 0", ["-x"]),
        ("1 / 0", ["-n2"]),
        ("1 / 0", ["-n2", "-x"]),
        ("pytest.skip()", []),
        ("pytest.exit('stop', 0)", []),
        ("raise KeyboardInterrupt", []),
        ("", ["-k", "one"]),
        ("", ["-k", "not filterwarnings"]),
        ("", ["-n2", "-k", "not filterwarnings"]),
        ("", ["test_a.py::test_one"]),
        ("", ["--setup-only"]),
    ],
)
def test_update_keeps_the_snapshots_of_tests_that_did_not_assert(suite, trouble, arguments):
    suite.HEADER = "import pytest\n"  # The SDKs are slow to import in each worker.
    suite.write(THREE.format(""))
    suite.run("--snapshot-update", passed=3)
    before = suite.files()
    suite.write(THREE.format(trouble))
    suite.run(
        "--snapshot-update", *arguments, subprocess="Keyboard" in trouble or "-n2" in arguments
    )
    assert suite.files() == before


def test_update_keeps_the_snapshots_of_a_skipped_module(suite):
    suite.write(THREE.format(""))
    suite.write("def test_b(snapshot): assert 1 == snapshot", "test_b")
    suite.run("--snapshot-update", passed=4)
    before = suite.files()
    suite.write("pytest.importorskip('not_installed')")
    suite.run("--snapshot-update", passed=1, skipped=1)
    assert suite.files() == before


def test_the_snapshot_of_a_deleted_test_is_reported_and_then_deleted(suite):
    suite.write(THREE.format(""))
    suite.run("--snapshot-update", passed=3)
    suite.write(THREE.format("").replace("test_three", "helper"))
    assert suite.run(passed=2).ret == 1
    suite.run("--snapshot-update", passed=2)
    assert not any("three" in file for file in suite.files())
