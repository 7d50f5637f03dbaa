"""Options, names, placeholders, and staying out of the way."""

import os

import pytest


def test_options_come_from_settings_then_llm_config_then_the_marker(suite):
    suite.pytester.makeini("[pytest]\nllm_speed = 1\nllm_ignore = $.a\nllm_cassette_dir = tapes")
    suite.write("""
        @pytest.fixture(scope="module")
        def llm_config():
            return {"speed": 2, "max_age": "2d"}

        @pytest.mark.llm_cassette(name="x", max_age="3d")
        def test_it(llm_cassette):
            options = llm_cassette.options
            assert (options.ignore, options.speed, options.max_age) == (["$.a"], 2, "3d")
            assert llm_cassette.path.parts[-2:] == ("tapes", "x.json")
    """)
    suite.run(passed=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ingore=[]", "*unknown option 'ingore'. Did you mean 'ignore'?"),
        ("ignore='$.a'", "*Expected `array`, got `str` - at `ignore`"),
        ("ignore=['user']", "*'user' is not a path like*"),
        ("record='always'", "*'always' - at `record`"),
        ("max_age='soon'", "*max_age is like*"),
        ("match_on=['bodies']", "*unknown matcher 'bodies'*"),
        ("'../out'", "*must stay inside*"),
    ],
)
def test_a_wrong_marker_is_named(suite, arguments, message):
    suite.write(f"@pytest.mark.llm_cassette({arguments})\ndef test_it(): pass")
    suite.run(errors=1).stdout.fnmatch_lines([message])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("llm_casette_dir = 'x'", "*Did you mean 'llm_cassette_dir'?"),
        ("llm_record = 'sometimes'", "*'sometimes'*"),
        ("llm_record_errors = 'yes'", "*llm_record_errors*"),
    ],
)
def test_a_wrong_setting_stops_the_run(suite, setting, message):
    suite.pytester.makepyprojecttoml(f"[tool.pytest]\n{setting}")
    suite.write("def test_it(): pass")
    result = suite.run()
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([message])


def test_the_flag_can_forbid_what_a_marker_asks_for(suite, provider):
    suite.write("@pytest.mark.llm_cassette(record='once')\ndef test_it(): ask()")
    suite.run("--llm-record=none", failed=1)
    suite.run(passed=1)


def test_distinct_tests_get_distinct_portable_files(suite, provider):
    suite.write("""
        NAMES = ["a/b", "a_b", "ab", "AB", "a:b?", "../..", "é", "x" * 300, "x" * 301, "nul", "a."]
        @pytest.mark.parametrize("name", NAMES)
        def test_it(name, llm_cassette, llm_snapshot):
            assert ask(name) == llm_snapshot
    """)
    suite.run("--llm-record=once", "--snapshot-update", passed=11, warnings=0)

    files = list(suite.files())
    assert len({file.lower() for file in files}) == 22
    for _, folder, name in (file.split("/") for file in files):
        assert (folder, len(name) < 100, set(name) & set('<>:"\\|?*')) == ("test_a", True, set())
    before = suite.files()
    suite.run("--snapshot-update", "test_a.py::test_it[AB]", passed=1)
    assert suite.run(passed=11).ret == 0
    assert suite.files() == before


def test_placeholders_last_for_one_replayed_test(suite, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "mine")
    suite.write("""
        @pytest.fixture(scope="module")
        def client():
            return openai.OpenAI(base_url=base_url())

        def test_with(client, llm_cassette):
            assert client.api_key and os.environ["ANTHROPIC_API_KEY"] == "mine"

        def test_without():
            assert "OPENAI_API_KEY" not in os.environ

        @pytest.mark.llm_cassette(record="once")
        def test_recording():
            assert "OPENAI_API_KEY" not in os.environ
    """)
    suite.run(passed=3)


def test_placeholders_do_not_keep_out_the_keys_that_a_suite_loads(suite, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    suite.write("""
        @pytest.fixture(scope="session", autouse=True)
        def keys():
            os.environ.setdefault("OPENAI_API_KEY", "loaded")

        def test_it(llm_cassette): pass
    """)
    suite.run(passed=1)
    assert os.environ.pop("OPENAI_API_KEY") == "loaded"


def test_a_run_that_does_not_use_the_plugin_loads_and_changes_nothing(pytester):
    pytester.makepyfile("""
        import sys
        def test_it(request):
            assert not [name for name in request.fixturenames if name.startswith("llm")]
            ours = {name.split(".")[1] for name in sys.modules if name.startswith("streamvcr.")}
            assert ours == {"plugin"}
            assert not {"vcr", "msgspec", "httpx", "httpx2"} & set(sys.modules)
    """)
    result = pytester.runpytest_subprocess(
        "-p", "no:respx", "-p", "no:pytest_httpx", "-p", "no:recording"
    )
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("*= streamvcr =*")


def test_llm_faker_is_seeded_by_the_test_and_needs_no_faker_plugin(suite):
    suite.write("""
        @pytest.mark.parametrize("n", "ab")
        def test_it(n, llm_faker):
            print("SAID", ascii(llm_faker.stream().message().text))
    """)
    runs = [suite.run("-s", "-p", "no:faker", passed=2).outlines for _ in range(2)]
    first, second = ([line.partition("SAID")[2] for line in run if "SAID" in line] for run in runs)
    assert first == second
    assert len(set(first)) == 2


def test_help_lists_the_options(suite):
    suite.run("--help").stdout.fnmatch_lines(["*--llm-record*", "*--llm-prune*", "*llm_max_age*"])
