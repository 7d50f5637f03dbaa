import re
import shlex
from pathlib import Path

import vcr
from click.testing import CliRunner
from support import chat
from support.foreign import fake_key

from streamvcr.cli import main

PAGE = Path(__file__).parents[2] / "docs" / "migrate.md"


def test_each_step_of_the_page(suite, provider):
    cassette, key = suite.path / "cassettes/test_chat/test_greeting.yaml", fake_key()
    with vcr.use_cassette(cassette):
        chat.ask("Hello", api_key=key)
    # The prompt has changed since, which vcrpy's matchers do not notice.
    cassette.write_text(cassette.read_text().replace('"Hello"}]', '"Good day"}]', 1))

    module, output = "", ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
        if language == "python":
            suite.write(module := module + block, "test_chat")
        elif language == "toml":
            suite.pytester.makepyprojecttoml(block)
        elif language == "text":
            assert block.split() in map(str.split, output.splitlines())
        else:
            for _, program, *args in map(shlex.split, block.splitlines()):
                if program == "pytest":
                    output = str(suite.run("-p", "no:cassetter", *args, passed=1).stdout)
                else:
                    assert CliRunner().invoke(main, args).exit_code == 0

    assert "drifted" not in output
    assert key not in cassette.read_text()
    suite.run("-p", "no:cassetter", passed=3)
    assert len(provider.seen) == 2
