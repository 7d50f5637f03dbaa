"""streamvcr and its peers, side by side."""

import os
import statistics
import subprocess
import sys
import time
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

import cassetter
import httpx2
import openai
import vcr
from llmock.pytest_plugin import LLMock
from llmock.testing import LLMockServer
from support.careful import openai_chat
from support.chat import NOWHERE
from support.provider import Reply

import streamvcr
from benchmarks.harness import (
    PATH,
    REQUEST,
    chat_frames,
    drain,
    figure,
    race,
    serving,
    synthetic,
    table,
)
from benchmarks.sdks import SDKS
from streamvcr.chaos.injector import Injector
from streamvcr.chaos.sweep import Chaos

TOOLS = {
    "streamvcr": lambda path, mode: streamvcr.use_cassette(f"{path}.json", mode),
    "cassetter": lambda path, mode: cassetter.use_cassette(f"{path}.yaml", record_mode=mode),
    "vcrpy": lambda path, mode: vcr.use_cassette(f"{path}.vcr.yaml", record_mode=mode),
}
OURS = ["streamvcr", "syrupy", "faker"]  # Installing ours brings the other two.
PLUGINS = {"streamvcr": OURS, "cassetter": ["cassetter"], "pytest-recording": ["recording"]}


def compared(label, times):
    ours, *others = times.values()
    return [label, *map(figure, times.values()), f"{min(others) / ours:.1f}x"]


def replay(folder):
    client, rows, ratios = httpx2.Client(), [], []

    def play(tool, mode, path, url, size):
        with TOOLS[tool](path, mode):
            assert drain(client, url) == size

    def from_memory(frames):
        transport = httpx2.MockTransport(lambda _: httpx2.Response(200, content=iter(frames)))
        return partial(drain, httpx2.Client(transport=transport), NOWHERE)

    for events in (20, 200, 2_000, 20_000):
        frames = chat_frames(events)
        with serving(frames) as provider:
            work = folder / str(events), provider.url, sum(map(len, frames))
            for tool in TOOLS:
                play(tool, "once", *work)
        runs = {tool: partial(play, tool, "none", *work) for tool in TOOLS}
        times = race(runs | {"floor": from_memory(frames)}, 0.5)
        floor = figure(times.pop("floor"))
        rows.append([*compared(f"{events:,}", times), floor])
        ratios.append(min(times["cassetter"], times["vcrpy"]) / times["streamvcr"])
    rows.append(["geometric mean", "", "", "", f"**{statistics.geometric_mean(ratios):.1f}x**", ""])
    table("Open a cassette, match, drain the bytes", ["Events", *TOOLS, "Ratio", "Floor"], rows)


def run_pytest(folder, plugins, *arguments, env=()):
    command = [sys.executable, "-m", "pytest", "-q", *(f"-p{name}" for name in plugins), *arguments]
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    environment |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **dict(env)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def whole_run(folder):
    source = """
import openai, pytest

@pytest.mark.{marker}
@pytest.mark.parametrize("n", range(200))
def test_it(n):
    client = openai.OpenAI(base_url="{url}/v1", api_key="dummy")
    messages = [{{"role": "user", "content": f"Question {{n}}"}}]
    events = client.chat.completions.create(model="m", messages=messages, stream=True)
    assert len(list(events)) == 199
"""
    with serving(chat_frames(200)) as provider:
        for name, plugin in PLUGINS.items():
            ours = name == "streamvcr"
            (folder / name).mkdir()
            text = source.format(marker="llm_cassette" if ours else "vcr", url=provider.url)
            (folder / name / "test_it.py").write_text(text)
            run_pytest(folder / name, plugin, "--llm-record=once" if ours else "--record-mode=once")
    times = race({name: partial(run_pytest, folder / name, p) for name, p in PLUGINS.items()}, 0)
    rows = [compared("200 tests, each with a new `OpenAI()` and 200 events", times)]
    table("A whole pytest run", ["Suite", *PLUGINS, "Ratio"], rows)


def parts(folder):
    rows = []
    for dialect, connect in SDKS.items():
        stream = synthetic(dialect, 2_000)
        frames = chat_frames(2_000) if dialect == "openai-chat" else list(stream.response.reads)
        path = folder / dialect
        with serving(Reply(frames, headers=stream.headers)) as provider:
            read = connect(provider.url)
            for tool in ("streamvcr", "cassetter"):
                with TOOLS[tool](path, "once"):
                    read()

        def theirs(path=path, read=read):
            with TOOLS["cassetter"](path, "none"):
                assert read() >= 1_990

        def ours(path=path):
            assert len(streamvcr.load(f"{path}.json").stream.parts()) >= 1_990

        rows.append(compared(f"`{dialect}`", race({"ours": ours, "theirs": theirs}, 0.5)))
    table(
        "Cassette to parts, 2,000 events",
        ["Dialect", "streamvcr", "SDK over cassetter", "Ratio"],
        rows,
    )


def snapshot(folder):
    (folder / "test_it.py").write_text("""
import time, pytest, streamvcr
from benchmarks.harness import synthetic

PARTS = synthetic("openai-chat", 1_995).parts()
FORMS = {"parts": PARTS, "dicts": list(map(streamvcr.to_json, PARTS))}

@pytest.mark.parametrize("fixture", ["llm_snapshot", "snapshot"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n", range(15))
def test_it(fixture, form, n, request):
    stored = request.getfixturevalue(fixture)
    start = time.perf_counter()
    assert FORMS[form] == stored
    print("\\nTIME", form, fixture, (time.perf_counter() - start) * 1000)
""")
    root = Path(__file__).parent.parent
    env = {"PYTHONPATH": os.pathsep.join([str(root), str(root / "tests")])}
    run_pytest(folder, OURS, "--snapshot-update", env=env)
    lines = [line.split() for line in run_pytest(folder, OURS, "-s", env=env).splitlines()]

    def median(*case):
        return statistics.median(float(line[3]) for line in lines if line[:3] == ["TIME", *case])

    rows = [
        compared(
            f"2,000 {form}", {name: median(form, name) for name in ("llm_snapshot", "snapshot")}
        )
        for form in ("parts", "dicts")
    ]
    table("A passing snapshot", ["Items", "streamvcr", "syrupy", "Ratio"], rows)


def fault(folder):
    def consume(client):
        with suppress(openai.APIConnectionError):
            list(client.chat.completions.create(**REQUEST))
            raise AssertionError("the fault did not fire")

    with serving(chat_frames(20)) as provider, streamvcr.use_cassette(folder / "c.json", "once"):
        client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="dummy", max_retries=0)
        list(client.chat.completions.create(**REQUEST))

    def ours():
        with streamvcr.use_cassette(folder / "c.json") as cassette:
            Injector(cassette).disconnect(at=10)
            consume(client)

    first_half = chat_frames(20)[:10]

    def cut_body():
        yield from first_half
        raise httpx2.RemoteProtocolError("lost")

    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, content=cut_body()))
    in_memory = client.with_options(http_client=httpx2.Client(transport=transport))

    with LLMockServer() as server:
        mock = LLMock(server)
        theirs_client = openai.OpenAI(base_url=mock.base_url(), api_key="dummy", max_retries=0)

        def theirs():
            mock.reset()
            mock.reply("word " * 17).disconnect(after_chunks=10)
            consume(theirs_client)

        times = race({"ours": ours, "theirs": theirs, "floor": partial(consume, in_memory)})
    floor = figure(times.pop("floor"))
    rows = [[*compared("A lost connection at event 10 of 20", times), floor]]
    header = ["Fault", "streamvcr", "llmock", "Ratio", "Floor"]
    table("One fault case through the openai SDK", header, rows)


def sweep(folder):
    def run(stream):
        with streamvcr.use_cassette(folder / "none.json") as cassette:
            cassette.enqueue(stream)
            return len(Chaos(cassette).sweep(openai_chat).cases)

    rows = []
    for events in (200, 2_000):
        once = partial(run, streamvcr.Stream.from_bytes(chat_frames(events)))
        rows.append([f"{events:,}", once(), figure(race({"": once}, 0, least=3)[""])])
    table("The default sweep, with a new `OpenAI()` in each run", ["Events", "Runs", "Time"], rows)


def first_event(folder):
    client = httpx2.Client()
    first, *rest = chat_frames(20)
    delays = {name: [] for name in ("none", *TOOLS)}
    with serving([first, 0.05, *rest]) as provider:
        for turn in range(15):
            for name, values in delays.items():
                with (
                    TOOLS[name](folder / f"{name}{turn}", "once")
                    if name in TOOLS
                    else nullcontext()
                ):
                    start = time.perf_counter()
                    with client.stream("POST", provider.url + PATH, json=REQUEST) as response:
                        next(reads := response.iter_bytes())
                        values.append((time.perf_counter() - start) * 1000)
                        list(reads)
    bare, *others = map(statistics.median, delays.values())
    rows = [["A stream that lasts 50 ms", *(figure(delay - bare) for delay in others)]]
    table("Delay that recording adds to the first event", ["Stream", *TOOLS], rows)


def idle(folder):
    (folder / "test_it.py").write_text("".join(f"def test_{n}(): pass\n" for n in range(20)))
    plugins = {
        "none": [],
        **PLUGINS,
        "streamvcr": ["streamvcr"],
        "streamvcr, syrupy and faker": OURS,
    }
    runs = {name: partial(run_pytest, folder, loaded) for name, loaded in plugins.items()}
    bare, *others = race(runs, 0, least=25).values()
    rows = [[name, figure(taken - bare)] for name, taken in zip([*runs][1:], others, strict=True)]
    table(
        f"Added to a run of 20 tests that use no plugin ({figure(bare)})", ["Plugin", "Added"], rows
    )


SECTIONS = [replay, whole_run, parts, snapshot, fault, sweep, first_event, idle]
