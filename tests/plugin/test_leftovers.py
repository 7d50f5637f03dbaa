"""--llm-prune deletes what no test uses, and nothing else."""

import json
import shutil

import pytest

KEPT = """
    def test_kept(llm_cassette): {}ask()
    @pytest.mark.llm_cassette("kept")
    def test_named(): {}ask()
    def test_plain(): pass
"""
GONE = """
    def test_gone(llm_cassette): ask()
    @pytest.mark.llm_cassette("gone")
    def test_named_gone(): ask()
"""
ORPHANS = {"cassettes/test_a/test_gone.json", "cassettes/gone.json"}


@pytest.fixture
def before(suite, provider):
    suite.write(KEPT.format("", "") + GONE)
    suite.write("@pytest.mark.llm_cassette('other')\ndef test_b(): ask()", "more/test_b")
    suite.run("--llm-record=once", passed=6)
    suite.write(KEPT.format("", ""))
    return suite.files()


@pytest.mark.parametrize("arguments", [[], ["."], ["-n2"]])
def test_a_full_run_names_leftovers_and_prune_deletes_them(suite, before, arguments):
    result = suite.run(*arguments, passed=4, subprocess="-n2" in arguments)
    result.stdout.fnmatch_lines([f"unused *{path}*" for path in sorted(ORPHANS)])
    assert suite.files() == before

    suite.run("--llm-prune", *arguments, passed=4, subprocess="-n2" in arguments)
    assert before.keys() - suite.files().keys() == ORPHANS


@pytest.mark.parametrize(
    "arguments",
    [
        ["-k", "test"],
        ["-m", "not slow"],
        ["test_a.py"],
        ["more"],
        ["--ignore", "more"],
        ["--deselect", "test_a.py::test_plain"],
        ["--collect-only"],
        ["--setup-only"],
    ],
)
def test_a_partial_run_prunes_nothing(suite, before, arguments):
    suite.run("--llm-prune", *arguments).stdout.fnmatch_lines(["not pruned*"])
    assert suite.files() == before


@pytest.mark.parametrize("trouble", ["1 / 0", "pytest.exit('stop', 0)", "raise KeyboardInterrupt"])
def test_a_failed_or_interrupted_run_prunes_nothing(suite, before, trouble):
    suite.write(KEPT.format(f"{trouble}; ", ""))
    suite.run("--llm-prune", subprocess="Keyboard" in trouble)
    assert suite.files() == before


def test_a_leftover_is_found_after_a_formatter_sorted_its_keys(suite, before):
    for path in map(suite.path.joinpath, ORPHANS):
        path.write_text(json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True))
    suite.run("--llm-prune", passed=4)
    assert before.keys() - suite.files().keys() == ORPHANS


def test_a_run_that_lost_a_worker_prunes_nothing(suite, before):
    suite.write(KEPT.format("os._exit(0); ", ""))
    suite.run("--llm-prune", "-n2", subprocess=True).stdout.fnmatch_lines(["not pruned*"])
    assert suite.files() == before


def test_tests_that_a_conftest_drops_keep_their_cassettes(suite, before):
    suite.pytester.makeconftest("def pytest_collection_modifyitems(items): del items[1:]")
    suite.run("--llm-prune", passed=1)
    assert suite.files() == before


def test_skipped_tests_keep_their_cassettes(suite, before):
    suite.write(KEPT.format("", "") + "    pytestmark = pytest.mark.skip")
    suite.run("--llm-prune", passed=1, skipped=3)
    assert before.keys() - suite.files().keys() == ORPHANS


@pytest.mark.parametrize("how", ["importorskip", "collect_ignore"])
def test_a_module_that_did_not_run_keeps_its_own_and_every_named_cassette(suite, before, how):
    if how == "importorskip":
        suite.write("pytest.importorskip('not_installed')")
    else:
        suite.pytester.makeconftest("collect_ignore = ['test_a.py']")
    suite.run("--llm-prune")
    assert suite.files() == before


def test_only_files_that_the_plugin_put_there_are_pruned(suite, before):
    folder = suite.path / "cassettes"
    (folder / "data.json").write_text('{"interactions": []}')
    (folder / "damaged.json").write_text('{"streamvcr": 1,')
    (folder / "theirs.yaml").write_text("interactions: []")
    shutil.copy(folder / "gone.json", folder / "copy.json")
    suite.write("def test_c(): streamvcr.load('cassettes/gone.json')", "test_c")
    before = suite.files()

    suite.run("--llm-prune", passed=5)
    assert before.keys() - suite.files().keys() == {"cassettes/test_a/test_gone.json"}
