import json
from importlib.util import find_spec

import pytest
from support.foreign import entry, fake_key, texts, write

import streamvcr

ALONE = ("-p", "no:recording", "-p", "no:cassetter")
BESIDE = ("-p", "no:cassetter")
needs_recording = pytest.mark.skipif(
    not find_spec("pytest_recording"), reason="pytest-recording is not installed"
)


@pytest.fixture(
    params=[ALONE, pytest.param(BESIDE, marks=needs_recording)], ids=["alone", "beside"]
)
def run(request, suite):
    suite.pytester.makeini("[pytest]\nllm_adopt_vcr = true\naddopts = --strict-markers")
    return lambda *args, **outcomes: suite.run(*request.param, *args, **outcomes)


@pytest.fixture
def folder(suite):
    return suite.path / "cassettes" / "test_a"


def test_cassettes_are_found_by_pytest_recordings_names(suite, run, folder):
    suite.write("""
        pytestmark = pytest.mark.vcr

        def test_plain():
            assert ask() == "plain"

        class TestGroup:
            @pytest.mark.parametrize("model", ["a/b:c"])
            def test_one(self, model):
                assert ask() == "class"

        @pytest.mark.default_cassette("Named.yaml")
        def test_named():
            assert ask() == "named"

        @pytest.mark.vcr("extra.yaml")
        def test_extra():
            assert ask("More") == "extra"

        @pytest.mark.block_network
        @pytest.mark.vcr(serializer="json")
        def test_json():
            assert ask() == "json"
    """)
    write(folder / "test_plain.yaml", entry("plain"), entry("left over", prompt="Never"))
    write(folder / "TestGroup.test_one[a-b-c].yaml", entry("class"))
    write(folder / "Named.yaml", entry("named"))
    write(folder / "extra.yaml", entry("extra", prompt="More"))
    write(folder / "test_json.json", entry("json"))
    before = suite.files()
    run("--llm-prune", passed=5).stdout.no_fnmatch_line("drifted*")
    assert suite.files() == before


def test_a_conftest_overrides_the_fixtures_and_registers_matchers(suite, run):
    suite.pytester.makeconftest("""
        import pytest, vcr as vcrpy

        def pytest_recording_configure(config, vcr):
            vcr.register_matcher("size", lambda a, b: abs(len(a.body) - len(b.body)) < 30)

        @pytest.fixture(scope="session")
        def vcr_config():
            return {"match_on": ["size"], "path_transformer": vcrpy.VCR.ensure_suffix(".yaml.gz")}

        @pytest.fixture
        def vcr_cassette_dir(request):
            return str(request.config.rootpath / "tapes")

        @pytest.fixture
        def default_cassette_name(default_cassette_name):
            return default_cassette_name.upper()
    """)
    suite.write("""
        @pytest.mark.vcr
        def test_it():
            assert ask("y" * 100) == "long"
    """)
    write(suite.path / "tapes/TEST_IT.yaml.gz", entry("short"), entry("long", prompt="x" * 100))
    run(passed=1)


def test_the_body_decides_first_and_drift_is_listed(suite, run, folder):
    suite.write("""
        @pytest.mark.vcr
        def test_swapped():
            assert [ask("Two"), ask("One")] == ["2", "1"]

        @pytest.mark.vcr
        def test_drifted():
            assert [ask("One"), ask("Three")] == ["1", "2"]

        @pytest.mark.vcr(match_on=["method", "body"])
        def test_strict():
            with pytest.raises(BaseException):
                ask("Three")
    """)
    for name in ("swapped", "drifted", "strict"):
        write(folder / f"test_{name}.yaml", entry("1", prompt="One"), entry("2", prompt="Two"))
    result = run(passed=2, failed=1)
    assert [
        line.split(maxsplit=1)[1] for line in result.outlines if line.startswith("drifted")
    ] == ["cassettes/test_a/test_drifted.yaml (request 1 differs at $.messages[0].content)"]


def test_a_recorded_token_exchange_is_played(suite, run, folder):
    suite.write("""
        import httpx2
        @pytest.mark.vcr
        def test_it():
            answer = httpx2.post(f"{base_url()}/v1/chat/completions", data={"grant_type": "x"})
            assert "recorded" in answer.text
    """)
    write(folder / "test_it.yaml", entry("recorded"))
    run(passed=1)


def test_the_vcr_fixture_and_ours(suite, run, folder):
    suite.write("""
        @pytest.mark.vcr(allow_playback_repeats=True)
        def test_it(vcr, llm_cassette, llm_faults):
            assert (len(vcr), vcr.play_count, vcr.all_played) == (1, 0, False)
            assert ask() == ask() == "ab"
            assert (vcr.play_count, vcr.all_played) == (2, True)
            assert vcr.requests[0].path == "/v1/chat/completions"
            assert vcr.responses[0]["body"]["string"] == llm_cassette.streams[0].to_bytes()
            llm_faults.stream_error("Overloaded", at="text-delta")
            with pytest.raises(openai.APIError, match="Overloaded"):
                ask()

        def test_unmarked(vcr):
            assert vcr is None
    """)
    write(folder / "test_it.yaml", entry("a", "b"))
    run(passed=2)


@pytest.mark.parametrize("serializer", ["yaml", "json"])
def test_recording_writes_vcrpys_format_through_the_suites_filters(
    suite, run, folder, provider, serializer
):
    key = fake_key()
    suite.write(f"""
        @pytest.mark.vcr(serializer={serializer!r}, filter_post_data_parameters=["user"])
        def test_it():
            assert ask(api_key={key!r}, user="somebody") == "You said: Hi"
    """)
    run(failed=1).stdout.fnmatch_lines(["*--llm-record=once*"])
    run("--llm-record=once", passed=1)
    path = folder / f"test_it.{serializer}"
    assert streamvcr.load(path).foreign
    assert key not in path.read_text()
    assert "somebody" not in path.read_text()
    assert serializer == "yaml" or json.loads(path.read_text())["version"] == 1
    run(passed=1).stdout.no_fnmatch_line("drifted*")
    assert len(provider.seen) == 1


def test_recording_a_shared_cassette_again_loses_no_tests_requests(suite, run, folder, provider):
    suite.write("""
        @pytest.mark.vcr
        @pytest.mark.default_cassette("shared")
        @pytest.mark.parametrize("prompt", ["One", "Two"])
        def test_it(prompt):
            assert ask(prompt)
    """)
    path = write(folder / "shared.yaml", entry("1", prompt="One"), entry("2", prompt="Two"))
    run("--llm-record=all", "-k", "Two", passed=1)
    assert texts(streamvcr.load(path)) == ["1", "You said: Two"]


def test_the_suites_record_mode_holds_until_the_flag_overrules_it(suite, run, folder, provider):
    suite.write("""
        @pytest.mark.vcr(record_mode="once")
        def test_it():
            assert ask()
    """)
    run("--llm-record=none", failed=1)
    assert not provider.seen
    run(passed=1)
    assert texts(streamvcr.load(folder / "test_it.yaml")) == ["You said: Hi"]


@pytest.mark.parametrize("matcher", ["headers", "tenant"])
def test_the_suites_stricter_matchers_still_fail_a_test(suite, run, folder, provider, matcher):
    suite.pytester.makeconftest("""
        def pytest_recording_configure(config, vcr):
            tenant = lambda request: request.headers.get("x-tenant")
            vcr.register_matcher("tenant", lambda sent, old: tenant(old) in (None, tenant(sent)))
    """)
    suite.write(f"""
        import httpx2, os
        from support.foreign import request_body

        @pytest.mark.vcr(match_on=["method", "{matcher}"])
        @pytest.mark.default_cassette("shared")
        @pytest.mark.parametrize("tenant", ["right", "wrong"])
        def test_it(tenant):
            url = os.environ["PROVIDER_URL"] + "/v1/chat/completions"
            httpx2.post(url, json=request_body("Hi"), headers={{"x-tenant": tenant}})
    """)
    write(folder / "shared.yaml", entry("a", sent={"X-Tenant": "right"}))
    run(passed=1, failed=1).stdout.fnmatch_lines(["FAILED*wrong*"])
    run("--llm-record=all", "-k", "right", passed=1)
    run("-k", "right", passed=1)
    assert len(provider.seen) == 1


def test_ignored_hosts_go_live(suite, run, provider):
    suite.write("""
        @pytest.mark.vcr(ignore_localhost=True)
        def test_it():
            assert ask() == "You said: Hi"
    """)
    run(passed=1)
    assert not suite.files()


def test_a_setting_that_has_no_effect_is_reported(suite, run, folder, provider):
    suite.write("""
        @pytest.mark.vcr(before_save_interaction=print)
        def test_it():
            assert ask()
    """)
    write(folder / "test_it.yaml", entry("a"))
    run("--llm-record=all", errors=1).stdout.fnmatch_lines(["Cannot record*before_save*"])
    run(passed=1).stdout.fnmatch_lines(["ignored*before_save_interaction*"])


def test_the_marker_takes_a_vcrpy_file_without_the_setting(suite):
    suite.write("""
        @pytest.mark.llm_cassette("old.yaml")
        def test_it():
            assert deltas() == ["a", "b"]
    """)
    write(suite.path / "cassettes/old.yaml", entry("a", "b"))
    suite.run(*ALONE, passed=1)


@pytest.mark.parametrize(
    ("plugin", "module"), [("recording", "pytest_recording"), ("cassetter", "cassetter")]
)
def test_another_recorder_keeps_its_tests_unless_they_are_ours_too(suite, folder, plugin, module):
    pytest.importorskip(module)
    suite.write("""
        @pytest.mark.vcr
        def test_theirs(vcr):
            assert ask() == "theirs"
            assert "streamvcr" not in type(vcr).__module__

        def test_ours(llm_cassette, llm_faker):
            llm_cassette.enqueue(llm_faker.stream(text="ours"))
            assert ask() == "ours"

        @pytest.mark.vcr
        def test_both(llm_cassette):
            pass
    """)
    write(folder / "test_theirs.yaml", entry("theirs"))
    other = "no:cassetter" if plugin == "recording" else "no:recording"
    result = suite.run("-p", other, subprocess=True, passed=2, errors=1)
    result.stdout.fnmatch_lines([f"Both *{plugin} (the vcr marker) and streamvcr would intercept*"])


def test_pytest_httpx_beside_a_cassette_needs_its_hosts_named(suite):
    suite.write("""
        @pytest.fixture
        def httpx_mock():
            pass

        def test_both(llm_cassette, httpx_mock):
            pass

        @pytest.mark.llm_cassette(passthrough=["mocked.localhost"])
        def test_divided(httpx_mock):
            pass
    """)
    suite.run(*ALONE, passed=1, errors=1).stdout.fnmatch_lines(["Both pytest-httpx*"])


def test_respx_beside_a_cassette_needs_its_hosts_named(tmp_path):
    respx, httpx = pytest.importorskip("respx"), pytest.importorskip("httpx")

    @respx.mock
    def mocked():
        respx.get("http://127.0.0.1:9/").respond(201)
        return httpx.get("http://127.0.0.1:9/").status_code

    path = tmp_path / "c.json"
    with (
        pytest.raises(streamvcr.CassetteFailure, match="Both respx"),
        streamvcr.use_cassette(path, "once"),
    ):
        mocked()
    with streamvcr.use_cassette(path, "once", passthrough=["127.0.0.1:9"]):
        assert mocked() == 201
    assert not path.exists()
