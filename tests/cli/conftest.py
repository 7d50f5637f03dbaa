import pytest
from click.testing import CliRunner

from streamvcr.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*args, status=0, **options):
        result = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result.output

    return run
