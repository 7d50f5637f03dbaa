import signal
import socket
import subprocess
import sys
from pathlib import Path

import openai
import pytest
from support import chat
from support.foreign import entry, texts, write
from support.provider import Reply

import streamvcr

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="they send POSIX signals")


@pytest.fixture
def serve(cli, monkeypatch):
    started = []

    def start(*args):
        command = [sys.executable, "-m", "streamvcr", "serve", *args]
        started.append(process := subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        monkeypatch.setenv("PROVIDER_URL", process.stdout.readline().strip())
        return process

    yield start
    for process in started:
        with process:
            process.kill()


def stop(process, number=signal.SIGTERM):
    process.send_signal(number)
    return process.stdout.read(), process.wait(10)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_it_adds_to_a_cassette_and_saves_on_a_signal(serve, provider, name):
    number = getattr(signal, name)
    if signal.getsignal(number) == signal.SIG_IGN and name == "SIGHUP":
        pytest.skip("the command inherits nohup")
    write(Path("c.yaml"), entry("old", prompt="Before"))
    process = serve("c.yaml", "--upstream", provider.url)
    assert chat.ask() == "You said: Hi"
    output, status = stop(process, number)
    assert (output.split()[-2:], status) == (["wrote", "c.yaml"], 0)
    assert texts(streamvcr.load("c.yaml")) == ["old", "You said: Hi"]


def test_a_miss_is_reported_at_once_and_fails(serve):
    process = serve(write(Path("c.yaml"), entry("a")))
    assert chat.ask() == "a"
    assert process.stdout.readline().split() == ["played", "POST", "/v1/chat/completions"]
    with pytest.raises(openai.BadRequestError):
        chat.ask("Something else")
    assert process.stdout.readline().startswith("miss")
    output, status = stop(process)
    assert ("$.messages[0].content" in output, status) == (True, 1)


def test_an_accidental_error_is_not_saved(serve, provider):
    provider.script = [Reply.json({"error": {"message": "Bad key"}}, 401)]
    process = serve("c.json", "--upstream", provider.url)
    with pytest.raises(openai.AuthenticationError):
        chat.ask()
    output, status = stop(process)
    assert ("c.json is not written" in output, status, Path("c.json").exists()) == (True, 1, False)


@pytest.mark.parametrize(
    ("mode", "kept"), [("new_episodes", ["old", "You said: Hi"]), ("all", ["old"])]
)
def test_an_error_costs_no_good_recording(serve, provider, mode, kept):
    path = write(Path("c.yaml"), entry("old", prompt="Before"))
    provider.script = [Reply.json({"error": {"message": "Bad key"}}, 401)]
    process = serve(path, "--upstream", provider.url, "--record", mode)
    with pytest.raises(openai.AuthenticationError):
        chat.ask("Refused")
    chat.ask()
    assert stop(process)[1] == 1
    cassette = streamvcr.load(path)
    assert (texts(cassette), len(cassette.requests), cassette.unfinished) == (
        kept,
        len(kept),
        False,
    )


def test_misuse(cli):
    assert "no cassette" in cli("serve", "c.json", status=2)
    assert "needs --upstream" in cli("serve", "c.json", "--record", "all", status=2)
    cli("serve", "c.json", "--upstream", "nonsense", status=2)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        path = write(Path("c.yaml"), entry("a"))
        assert "in use" in cli("serve", path, "--port", taken.getsockname()[1], status=1)
