"""The record modes, and what is written when."""

import json
import socket
import threading

import pytest
from support.provider import DROP, Reply, echo, says

import streamvcr

CASSETTE = "cassettes/test_a/test_it.json"
ASKS = """
    def test_it(llm_cassette):
        assert ask("one") == "You said: one"
"""


def texts(suite, path=CASSETTE):
    return [stream.message().text for stream in streamvcr.load(suite.path / path).responses]


def test_once_records_and_then_replays_the_same_chunks(suite, provider):
    suite.write("""
        def test_it(llm_cassette, llm_snapshot):
            assert deltas("one") == llm_snapshot
            assert llm_cassette.stream.chunks() == llm_snapshot
            assert llm_cassette.requests[0].json["messages"][0]["content"] == "one"
    """)
    result = suite.run("--llm-record=once", "--snapshot-update", passed=1)
    result.stdout.fnmatch_lines([f"recorded *{CASSETTE} (1 live request)"])
    recorded = suite.files()

    suite.run(passed=1).stdout.no_fnmatch_line("*= streamvcr =*")
    suite.run("--llm-record=once", passed=1)
    assert (len(provider.seen), suite.files()) == (1, recorded)


def test_the_first_event_arrives_while_the_provider_is_still_sending(suite, provider, monkeypatch):
    go_on = threading.Event()
    monkeypatch.setattr(streamvcr, "go_on", go_on, raising=False)
    provider.default = lambda seen: Reply([*(p := echo(seen).pieces)[:1], go_on, *p[1:]])
    suite.write("""
        def test_it(llm_cassette):
            events = stream()
            next(events)
            assert llm_cassette.stream.message().text == ""
            streamvcr.go_on.set()
            list(events)
            assert llm_cassette.stream.message().text == "You said: Hi"
    """)
    suite.run("--llm-record=once", passed=1)


def test_a_close_at_done_counts_as_complete(suite, provider):
    provider.default = lambda seen: Reply([*echo(seen).pieces, threading.Event()])
    suite.write(ASKS)
    suite.run("--llm-record=once", passed=1)
    assert streamvcr.load(suite.path / CASSETTE).stream.ending == "complete"


def test_an_earlier_close_replays_but_cannot_be_read_past(suite, provider):
    provider.default = lambda seen: Reply([*echo(seen).pieces[:1], threading.Event()])
    source = """
        def test_it(llm_cassette):
            llm_cassette.patience = 0.01
            with stream() as events:
                {}(events)
    """
    suite.write(source.format("next"))
    suite.run("--llm-record=once", passed=1)
    assert streamvcr.load(suite.path / CASSETTE).stream.ending == "closed"
    suite.run(passed=1)

    suite.write(source.format("list"))
    suite.run(failed=1).stdout.fnmatch_lines(["The client reads on*--llm-record=all*"])


def test_new_episodes_adds_what_is_new_and_drops_what_is_not_needed(suite, provider):
    suite.write("def test_it(llm_cassette): ask('one'), ask('two')")
    suite.run("--llm-record=once", passed=1)
    suite.write("def test_it(llm_cassette): ask('three'), ask('two')")

    suite.run("--llm-record=once", failed=1)
    suite.run("--llm-record=new_episodes", passed=1)

    assert texts(suite) == ["You said: three", "You said: two"]
    assert len(provider.seen) == 3


def test_all_records_again_but_rewrites_nothing_that_is_unchanged(suite, provider):
    suite.write("def test_it(llm_cassette): ask(), ask()")
    suite.run("--llm-record=once", passed=1)
    before = (suite.path / CASSETTE).stat()
    provider.default = lambda seen: Reply([0.02, b"".join(echo(seen).pieces)])

    suite.run("--llm-record=all", passed=1).stdout.fnmatch_lines(["unchanged *"])
    after = (suite.path / CASSETTE).stat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)

    provider.default = lambda seen: says(seen, "New")
    suite.run("--llm-record=all", passed=1)
    assert texts(suite) == ["New", "New"]


@pytest.mark.parametrize(
    "ending",
    [
        "assert False",
        "pytest.skip()",
        "pytest.xfail()",
        "request.addfinalizer(lambda: 1 / 0)",
        "with subtests.test(): assert False",
        "raise KeyboardInterrupt",
        "os._exit(1)",
    ],
)
def test_a_test_that_does_not_pass_replaces_neither_cassette_nor_snapshot(suite, provider, ending):
    source = """
        def test_it(llm_cassette, llm_snapshot, request, subtests):
            assert ask() == llm_snapshot
            {}
    """
    suite.write(source.format(""))
    suite.run("--llm-record=once", "--snapshot-update", passed=1)
    before = suite.files()
    provider.default = lambda seen: says(seen, "New")
    suite.write(source.format(ending))

    fatal = ending in ("raise KeyboardInterrupt", "os._exit(1)")
    suite.run("--llm-record=all", "--snapshot-update", subprocess=fatal)

    assert len(provider.seen) == 2
    assert suite.files() == before


def test_a_failed_test_keeps_its_good_responses_and_once_finishes_them(suite, provider):
    cut = lambda seen: Reply([*echo(seen).pieces[:2], DROP])  # noqa: E731
    provider.script = [echo, Reply.json({"error": {"message": "no"}}, 400), cut]
    suite.write("""
        def test_it(llm_cassette):
            for prompt in "abc":
                try:
                    ask(prompt)
                except openai.APIError as error:
                    failed = True
            assert "failed" not in locals()
    """)
    suite.run("--llm-record=once", failed=1).stdout.fnmatch_lines(["unfinished *"])
    assert texts(suite) == ["You said: a"]
    assert streamvcr.load(suite.path / CASSETTE).unfinished

    suite.run("--llm-record=once", passed=1)
    assert texts(suite) == ["You said: a", "You said: b", "You said: c"]
    assert not streamvcr.load(suite.path / CASSETTE).unfinished
    assert len(provider.seen) == 5


def test_an_error_that_a_retry_overcame_is_dropped(suite, provider):
    provider.script = [Reply.json({"error": {"message": "slow down"}}, 429)]
    suite.write(ASKS)
    suite.run("--llm-record=once", passed=1)
    assert texts(suite) == ["You said: one"]
    suite.run(passed=1)


@pytest.mark.parametrize("status", [401, 403, 429, 500])
def test_other_errors_are_recorded_only_on_request(suite, provider, status):
    provider.default = Reply.json({"error": {"message": "refused"}}, status)
    source = """
        @pytest.mark.llm_cassette({})
        def test_it():
            with pytest.raises(openai.APIStatusError, match="refused"):
                ask()
    """
    suite.write(source.format(""))
    suite.run("--llm-record=once", failed=1).stdout.fnmatch_lines(["*record_errors=True*"])
    assert suite.files() == {}

    suite.write(source.format("record_errors=True"))
    suite.run("--llm-record=once", passed=1)
    suite.run(passed=1)


def test_a_provider_that_is_down_is_no_recording(suite):
    suite.write("""
        def test_it(llm_cassette):
            with pytest.raises(openai.APIConnectionError):
                ask(max_retries=0)
    """)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PROVIDER_URL", f"http://127.0.0.1:{unused.getsockname()[1]}")
            result = suite.run("--llm-record=once", failed=1)
    result.stdout.fnmatch_lines(["*the connection was refused*"])
    assert suite.files() == {}


def test_a_fault_never_reaches_the_cassette(suite, provider):
    suite.write("""
        def test_it(llm_faults):
            llm_faults.stream_error("Boom", at="text-delta")
            with pytest.raises(openai.APIError, match="Boom"):
                ask()
            assert ask() == "You said: Hi"
    """)
    suite.run("--llm-record=once", passed=1)
    assert (texts(suite), len(provider.seen)) == (["You said: Hi"], 1)
    suite.run(passed=1)


def test_requests_of_fixtures_belong_to_the_test_only_if_the_fixture_does(suite, provider):
    suite.write("""
        @pytest.fixture(scope="module")
        def wide():
            yield ask("wide")
            ask("wide end")

        @pytest.fixture
        def narrow():
            yield ask("before")
            ask("after")

        def test_it(wide, narrow, llm_cassette):
            ask("during")
    """)
    suite.run("--llm-record=once", passed=1)
    assert texts(suite) == ["You said: before", "You said: during", "You said: after"]
    suite.run(passed=1)


SHARING = """
    pytestmark = pytest.mark.llm_cassette("shared")
    def test_one(): ask("common"), ask("one")
    def test_two(): ask("common"), ask("{}")
"""
SHARED = "cassettes/shared.json"


@pytest.mark.parametrize("mode", ["once", "new_episodes", "all"])
def test_a_named_cassette_is_recorded_once_per_run(suite, provider, mode):
    suite.write(SHARING.format("two"))
    suite.run(f"--llm-record={mode}", passed=2)
    assert texts(suite, SHARED) == ["You said: common", "You said: one", "You said: two"]
    assert len(provider.seen) == 3
    suite.run(passed=2)


def test_recording_part_of_a_named_cassette_again_keeps_the_rest(suite, provider):
    suite.write(SHARING.format("two"))
    suite.run("--llm-record=once", passed=2)
    provider.default = lambda seen: says(seen, "New")

    suite.run("--llm-record=all", "-k", "test_two", passed=1)
    assert texts(suite, SHARED) == ["New", "You said: one", "New"]

    suite.write(SHARING.format("one"))
    suite.run("--llm-record=all", passed=2)
    assert texts(suite, SHARED) == ["New", "New"]


@pytest.mark.parametrize("reads", [(2, 9, 1), (1, 1, 9), (1, 3, 2)])
def test_a_named_cassette_keeps_the_answer_that_was_read_furthest(suite, provider, reads):
    suite.write(f"""
        from itertools import islice
        @pytest.mark.llm_cassette("shared")
        @pytest.mark.parametrize("count", {reads})
        def test_it(count):
            with stream() as events:
                assert list(islice(events, count))
    """)
    for mode in ("once", "all"):
        provider.default = lambda seen, mode=mode: says(seen, mode, "b", "c")
        suite.run(f"--llm-record={mode}", passed=3)
        assert texts(suite, SHARED) == [f"{mode}bc" if 9 in reads else f"{mode}b"]
        suite.run(passed=3)


def test_a_named_cassette_stays_unfinished_while_one_of_its_tests_fails(suite, provider):
    suite.write(SHARING.format("two") + "    def test_three(): ask('three'); 1 / 0")
    suite.run("--llm-record=once", passed=2, failed=1)
    suite.write(SHARING.format("two") + "    def test_three(): ask('three'), ask('four')")
    suite.run("--llm-record=once", passed=3)
    assert len(provider.seen) == 5
    assert not streamvcr.load(suite.path / SHARED).unfinished


@pytest.mark.parametrize("mode", ["none", "once", "new_episodes", "verify"])
@pytest.mark.parametrize("content", ['{"streamvcr": 1, "interac', '{"streamvcr": 2, "new": 1}'])
def test_only_all_overwrites_a_cassette_that_cannot_be_read(suite, provider, mode, content):
    suite.write(ASKS)
    (suite.path / CASSETTE).parent.mkdir(parents=True)
    (suite.path / CASSETTE).write_text(content)

    suite.run(f"--llm-record={mode}", errors=1).stdout.fnmatch_lines(["*test_it.json: *=all*"])
    assert (suite.path / CASSETTE).read_text() == content
    suite.run("--llm-record=all", passed=1)
    assert texts(suite) == ["You said: one"]


def test_all_keeps_the_cassette_of_a_test_that_only_reads_it(suite, provider):
    suite.write(ASKS)
    suite.run("--llm-record=once", passed=1)
    before = suite.files()
    suite.write("def test_it(llm_cassette): assert llm_cassette.recorded.stream.chunks()")
    for mode in ("none", "new_episodes", "all"):
        suite.run(f"--llm-record={mode}", passed=1)
    assert suite.files() == before


def test_recorded_shows_a_recording_what_its_replay_will_find(suite, provider):
    suite.write("""
        def test_it(llm_cassette, llm_snapshot):
            ask()
            assert llm_cassette.recorded.responses == llm_snapshot
    """)
    for mode in ("once", "all"):
        provider.script = [Reply.json({}, 429), lambda seen, mode=mode: says(seen, mode)]
        suite.run(f"--llm-record={mode}", "--snapshot-update", passed=1)
        assert texts(suite) == [mode]
        suite.run(passed=1)


def test_an_old_cassette_is_listed_and_once_records_it_again(suite, provider):
    suite.write(ASKS)
    suite.run("--llm-record=once", passed=1)
    document = json.loads((suite.path / CASSETTE).read_text())
    document["interactions"][0]["recorded_at"] = "2020-01-01T00:00:00Z"
    (suite.path / CASSETTE).write_text(json.dumps(document))

    suite.run("-o", "llm_max_age=30d", passed=1).stdout.fnmatch_lines([f"old *{CASSETTE}*"])
    suite.run("-o", "llm_max_age=30d", "--llm-record=once", passed=1)
    assert len(provider.seen) == 2
    suite.run("-o", "llm_max_age=30d", passed=1).stdout.no_fnmatch_line("old *")


def test_verify_ignores_wording_and_reports_drift_without_writing(suite, provider):
    suite.write(ASKS)
    suite.run("--llm-record=once", passed=1)
    before = suite.files()
    provider.default = lambda seen: says(seen, *"other words altogether")
    suite.run("--llm-record=verify", passed=1).stdout.fnmatch_lines(["verified *"])

    def drifted(seen):
        body = b"".join(echo(seen).pieces).replace(b'"model"', b'"engine"')
        body = body.replace(b'"created":0', b'"created":"today"').replace(b'"stop"', b'"length"')
        return Reply([body.replace(b"data: [DONE]", b'data: {"type":"bye"}')])

    provider.default = drifted
    suite.run("--llm-record=verify", failed=1).stdout.fnmatch_lines(
        [
            "  missing event: [[]DONE]",
            "  new event: bye",
            "  changed type in *: $.created was number and is now string",
            "  new field in *: $.engine",
            "  missing field in *: $.model",
            "  ending: complete (stop) is now complete (length)",
        ]
    )
    assert (len(provider.seen), suite.files()) == (3, before)
