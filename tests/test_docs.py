"""The docs' examples run, their links lead somewhere, and the layers are as they say."""

import ast
import re
import textwrap
from pathlib import Path

import pytest
from test_tinyllm import careless

import streamvcr
from streamvcr.cassettes.options import Options

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def text_of(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


EXAMPLES = {
    found[1]: block
    for page in PAGES
    for block in blocks(text_of(page), "python")
    if (found := re.match(r"# (test_\w+)\.py", block))
}


@pytest.mark.parametrize("name", sorted(EXAMPLES))
def test_an_example(suite, name):
    suite.pytester.makepyfile(**{name: EXAMPLES[name]})
    for arguments in (["--snapshot-update"], []):
        suite.run(*arguments, passed=EXAMPLES[name].count("def test_"))


def test_the_readmes_example(suite, provider):
    package = """
        from support.careful import whole
        class my_provider:
            Error = openai.APIError
            def stream_chat(prompt):
                with stream(prompt, max_retries=0) as events:
                    choices = [choice for event in events for choice in event.choices]
                yield whole((choice.delta.content, choice.finish_reason) for choice in choices)
    """
    suite.write(textwrap.dedent(package) + blocks(text_of("README.md"), "python")[0])
    suite.run("--llm-record=once", "--snapshot-update", passed=3)
    suite.run(passed=3)


@pytest.mark.llm_cassette("openai-chat")
def test_the_readmes_sweep_is_real(llm_chaos):
    with pytest.raises(streamvcr.SweepFailure) as failure:
        llm_chaos.sweep(careless)
    assert f"{failure.value}\n" in blocks(text_of("README.md"), "text")


def test_the_formats_example(tmp_path):
    (tmp_path / "c.json").write_text(blocks(text_of("docs/cassette-format.md"), "json")[0])
    assert streamvcr.load(tmp_path / "c.json").stream.message().text == "Hello"


def test_every_option_is_documented():
    text = text_of("docs/options.md")
    assert [name for name in Options.__struct_fields__ if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text_of(page)):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", text_of(linked), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles]


def test_imports_run_one_way():
    table = text_of("CONTRIBUTING.md").partition("| In `src/streamvcr`")[2].partition("\n\n")[0]
    rows = [re.findall(r"`(\w+)", row.split("|")[1]) for row in table.splitlines()[2:]]
    layer = {name: number for number, row in enumerate(rows) for name in row}
    source = ROOT / "src" / "streamvcr"
    for path in set(source.rglob("*.py")) - set(source.glob("__*__.py")):
        own = layer[path.relative_to(source).parts[0].removesuffix(".py")]
        for node in ast.walk(ast.parse(text_of(path))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("streamvcr"):
                names = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                assert max(layer[name] for name in names) <= own, f"{path} imports {names}"
