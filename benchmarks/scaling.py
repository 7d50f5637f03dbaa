"""Each other feature at one size and at ten times that."""

import base64
import json
import os
import random
import subprocess
import sys
import tracemalloc
from functools import partial

import httpx2
import vcr
from taps.clients import CLIENTS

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
from streamvcr import faults
from streamvcr.cassettes import files
from streamvcr.cassettes.model import Cassette, Interaction, Request
from streamvcr.cassettes.redaction import Redactor
from streamvcr.chaos.injector import Injector
from streamvcr.snapshots import text
from streamvcr.streams.response import Response
from streamvcr.taps.server import Server

URL = "http://127.0.0.1:9"
CLIENT = httpx2.Client()
TAPS = ["httpx", "httpx2-asyncio", "httpx2-trio", "requests", "aiohttp", "urllib", "tornado"]


def saved(path, frames, bodies=(REQUEST,)):
    response = Response(frames, headers={"content-type": "text/event-stream"}, url=URL + PATH)
    requests = (Request("POST", URL + PATH, {}, json.dumps(body).encode()) for body in bodies)
    path.write_bytes(files.render(Cassette([Interaction(r, response) for r in requests]), path))
    return path


def replaying(path, bodies=(REQUEST,), *armed):
    with streamvcr.use_cassette(path) as cassette:
        Injector(cassette).add(*armed)
        for body in bodies:
            drain(CLIENT, URL, body)


def image_frames(megabytes):
    data = base64.b64encode(random.Random(0).randbytes(megabytes * 750_000)).decode()
    delta = {"images": [{"image_url": {"url": f"data:image/png;base64,{data}"}}]}
    event = {"choices": [{"delta": delta, "finish_reason": "stop"}]}
    return [f"data: {json.dumps(event)}\n\n".encode()]


def interactions(path, count):
    bodies = [{**REQUEST, "seed": n} for n in range(count)]
    return partial(replaying, saved(path, chat_frames(20), bodies), bodies[::-1])


def prompt(path, kilobytes):
    bodies = [{**REQUEST, "system": "Tide tables. " * (kilobytes * 77)}]
    return partial(replaying, saved(path, chat_frames(20), bodies), bodies)


def to_parts(path):
    return lambda: streamvcr.load(path).stream.parts()


def recording(path, frames):
    def record():
        path.unlink(missing_ok=True)
        with serving(frames) as provider, streamvcr.use_cassette(path, "once"):
            drain(CLIENT, provider.url)

    return record


def redaction(_, events):
    key = "sk-proj-" + "aB3" * 20
    deltas = [
        streamvcr.chunks.TextDelta(0, t) for t in ["a ", key[:9], key[9:], " b"] * (events // 4)
    ]
    return partial(Redactor().response, streamvcr.Stream.from_chunks(deltas).response)


def failing_snapshot(_, count):
    old, new = (synthetic("openai-chat", count, seed).parts() for seed in (0, 1))
    stored = text.render(old, "parts", Redactor)

    def fail():
        received = text.render(new, "parts", Redactor, stored=stored)
        assert not text.same(stored, received)
        text.explain(stored, received)

    return fail


def through(client):
    def prepare(path, events):
        saved(path, chat_frames(events))

        def run():
            with streamvcr.use_cassette(path):
                CLIENTS[client](URL + PATH, len, json.dumps(REQUEST).encode())

        return run

    return prepare


def served(path, events):
    saved(path, chat_frames(events))

    def run():
        with streamvcr.use_cassette(path) as cassette, Server(cassette) as server:
            drain(CLIENT, server.url)

    return run


def command(*arguments):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    line = [sys.executable, "-m", "streamvcr", *map(str, arguments)]
    return partial(subprocess.run, line, check=True, capture_output=True, env=environment)


def check(path, count):
    path.mkdir()
    for n in range(count):
        saved(path / f"{n}.json", chat_frames(50, n % 10))
    return command("check", path)


def vcr_file(path, events):
    path = path.with_suffix(".yaml")
    with serving(chat_frames(events)) as provider, vcr.use_cassette(str(path)):
        drain(CLIENT, provider.url)
    return partial(streamvcr.load, path)


WORK = {
    "Replay interactions, in reverse order": (100, interactions),
    "Replay with a prompt, in kB": (100, prompt),
    "Replay events": (50_000, lambda path, n: partial(replaying, saved(path, chat_frames(n)))),
    "Events to parts": (50_000, lambda path, n: to_parts(saved(path, chat_frames(n)))),
    "An image event to parts, in MB": (2, lambda path, n: to_parts(saved(path, image_frames(n)))),
    "Record events": (2_000, lambda path, n: recording(path, chat_frames(n))),
    "Record an image event, in MB": (2, lambda path, n: recording(path, image_frames(n))),
    "Replay events in one-byte reads": (
        200,
        lambda path, n: partial(
            replaying, saved(path, chat_frames(n)), [REQUEST], faults.rechunk(1)
        ),
    ),
    "Redact events, with a split key in every four": (2_000, redaction),
    "A failing snapshot of parts": (10_000, failing_snapshot),
    "Make synthetic deltas": (2_000, lambda _, n: partial(synthetic, "anthropic", n)),
    **{f"Replay events through {name}": (2_000, through(name)) for name in TAPS},
    "Replay events through the server": (2_000, served),
    "Load a vcrpy file of events": (2_000, vcr_file),
    "`streamvcr check`, files": (100, check),
    "`streamvcr show`, events": (
        2_000,
        lambda path, n: command("show", saved(path, chat_frames(n))),
    ),
}


def scaling(folder):
    def rows():
        for number, (label, (size, prepare)) in enumerate(WORK.items()):
            runs = {n: prepare(folder / f"{number}-{n}.json", n) for n in (size, size * 10)}
            small, large = race(runs, 0.1, least=3).values()
            sizes = " / ".join(f"{n:,}" for n in runs)
            yield label, sizes, f"{figure(small)} / {figure(large)}", f"{large / small:.1f}x"

    table("At ten times the size", ["Work", "Sizes", "Times", "Growth"], rows())


def memory(folder):
    rows = []
    for label, frames in {
        "500,000 events": chat_frames(500_000),
        "A 20 MB image": image_frames(20),
    }.items():
        path = saved(folder / "c.json", frames)
        rows.append([label, f"{path.stat().st_size / 1e6:.0f} MB"])
        for run in (partial(replaying, path), to_parts(path)):
            tracemalloc.start()
            run()
            rows[-1].append(f"{tracemalloc.get_traced_memory()[1] / path.stat().st_size:.1f}x")
            tracemalloc.stop()
    table("Peak memory over the cassette's size", ["Cassette", "Size", "Replay", "To parts"], rows)


SECTIONS = [scaling, memory]
