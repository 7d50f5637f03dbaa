"""A request that has no recording fails its test, whatever the test does about it."""

import pytest


@pytest.fixture
def recorded(suite, provider):
    suite.write("def test_it(llm_cassette): ask('one'), ask('two')")
    suite.run("--llm-record=once", passed=1)
    provider.seen.clear()
    yield suite
    assert provider.seen == []


def test_swapped_prompts_get_their_own_answers(recorded):
    recorded.write("""
        def test_it(llm_cassette):
            assert [ask("two"), ask("one")] == ["You said: two", "You said: one"]
    """)
    recorded.run(passed=1)


def test_a_miss_names_the_cassette_the_fields_and_the_command(recorded):
    recorded.write("def test_it(llm_cassette): ask('one'), ask('too', temperature=0)")
    recorded.run(failed=1).stdout.fnmatch_lines(
        [
            "No recording answers POST http://127.0.0.1:*/v1/chat/completions",
            "Cassette: *test_it.json",
            "The nearest is request 1, which differs at:",
            "  $.messages[[]0].content",
            '    recorded: "two"',
            '    sent:     "too"',
            "  $.temperature",
            "    recorded: (absent)",
            "    sent:     0",
            "Record it: pytest test_a.py::test_it --llm-record=new_episodes",
        ]
    )


def test_a_used_up_recording_says_so(recorded):
    recorded.write("def test_it(llm_cassette): ask('one'), ask('one')")
    recorded.run(failed=1).stdout.fnmatch_lines(["*recorded 1 time(s), and each has been played*"])


def test_a_missing_cassette_is_no_mismatch_and_suggests_a_near_name(recorded):
    recorded.write("def test_it2(llm_cassette): ask('one')")
    recorded.run(failed=1).stdout.fnmatch_lines(
        ["There is no cassette *test_it2.json", "*test_it.json*", "Record it: *--llm-record=once"]
    )


@pytest.mark.parametrize(
    "hiding",
    [
        "with contextlib.suppress(Exception): ask()",
        "with contextlib.suppress(BaseException): ask()",
        "with pytest.raises(anthropic.APIConnectionError): ask_anthropic()",
        "with concurrent.futures.ThreadPoolExecutor() as pool: pool.submit(ask)",
        "with contextlib.ExitStack() as stack: stack.callback(pytest.skip); ask()",
    ],
)
def test_a_miss_cannot_be_hidden_and_is_not_retried(suite, hiding):
    suite.write(f"""
        import concurrent.futures, contextlib, time
        def test_it(llm_cassette, monkeypatch):
            monkeypatch.setattr(time, "sleep", lambda seconds: print("RETRY" + " WAIT"))
            {hiding}
    """)
    result = suite.run(failed=1)
    result.stdout.fnmatch_lines(["No recording answers*"])
    result.stdout.no_fnmatch_line("*RETRY WAIT*")


def test_a_miss_in_a_unittest_case_fails_it(suite):
    suite.write("""
        import contextlib, unittest
        @pytest.mark.llm_cassette
        class Case(unittest.TestCase):
            def test_it(self):
                with contextlib.suppress(BaseException):
                    ask()
    """)
    suite.run(failed=1)


def test_a_miss_during_teardown_is_an_error(suite):
    suite.write("""
        import contextlib
        @pytest.fixture
        def cleanup():
            yield
            with contextlib.suppress(BaseException):
                ask()
        def test_it(llm_cassette, cleanup): pass
    """)
    suite.run(passed=1, errors=1)


@pytest.mark.parametrize(
    ("body", "passes"),
    [
        ("ask('one')", False),
        ("llm_cassette.recorded", True),
        ("llm_faults.rechunk(3); ask('one')", True),
    ],
)
def test_unplayed_requests_fail_a_test_unless_it_has_a_reason(recorded, body, passes):
    recorded.write(f"def test_it(llm_cassette, llm_faults): {body}")
    result = recorded.run(passed=int(passes), failed=int(not passes))
    assert ("left unplayed" in result.stdout.str()) != passes


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("llm_faults.truncate(at=99); ask('one')", "*at=99 is not in this*positions are 0 to 5*"),
        (
            "llm_faults.stall(at='tool-call'); ask('one')",
            "*at='tool-call' is not in this response*",
        ),
        ("llm_faults.truncate(request=1); ask('one')", "*never fired*made 1 request(s)*"),
        ("llm_faults.truncate(at=4); next(stream('one'))", "*never fired*positions are 0 to 5*"),
        ("llm_faults.decode_error(kind='checksum'); ask('one')", "*only a binary event stream*"),
        ("llm_cassette.enqueue(llm_faker.stream())", "*enqueued stream(s) were never requested*"),
    ],
)
def test_a_fault_or_stream_that_comes_to_nothing_fails_the_test(recorded, body, message):
    recorded.write(f"""
        import contextlib
        def test_it(llm_cassette, llm_faults, llm_faker):
            with contextlib.suppress(BaseException):
                {body}
    """)
    recorded.run(failed=1).stdout.fnmatch_lines([message])
