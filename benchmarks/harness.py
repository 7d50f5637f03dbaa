"""Timing, and the synthetic traffic that every tool is given."""

import gc
import json
import random
import statistics
import string
import time
from contextlib import contextmanager

import httpx2
from faker import Faker
from support.provider import Provider, Reply

import streamvcr

REQUEST = {
    "model": "gpt-test",
    "messages": [{"role": "user", "content": "Tell me about the tides."}],
    "stream": True,
}
PATH = "/v1/chat/completions"


def race(contestants, seconds=1.0, least=5):
    """Each one's median in milliseconds. They take turns, so that noise hits all alike."""
    times = {name: [] for name in contestants}
    for run in contestants.values():
        run()
    gc.collect()
    end = time.perf_counter() + seconds * len(contestants)
    while time.perf_counter() < end or len(next(iter(times.values()))) < least:
        for name, run in contestants.items():
            start = time.perf_counter()
            run()
            times[name].append((time.perf_counter() - start) * 1000)
    return {name: statistics.median(values) for name, values in times.items()}


def synthetic(dialect, deltas, seed=0):
    faker = Faker()
    faker.add_provider(streamvcr.StreamProvider)
    faker.seed_instance(seed)
    return faker.stream(dialect, deltas=deltas)


def chat_frames(events, seed=0):
    """A synthetic stream with all the fields that OpenAI itself puts into each event."""
    rng = random.Random(seed)
    said = synthetic("openai-chat", events - 3, seed).chunks()
    texts = [chunk.text for chunk in said if isinstance(chunk, streamvcr.chunks.TextDelta)]

    def letters(count):
        return "".join(rng.choices(string.ascii_letters + string.digits, k=count))

    head = {"id": f"chatcmpl-{letters(29)}", "object": "chat.completion.chunk"}
    head |= {"created": 1_700_000_000, "model": "gpt-test-2025-01-01", "service_tier": "default"}
    head |= {"system_fingerprint": f"fp_{letters(10)}"}

    def frame(delta, reason=None):
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}
        event = {
            **head,
            "choices": [choice],
            "usage": None,
            "obfuscation": letters(rng.randrange(12)),
        }
        return f"data: {json.dumps(event, separators=(',', ':'), ensure_ascii=False)}\n\n".encode()

    deltas = [
        {"role": "assistant", "content": "", "refusal": None},
        *({"content": t} for t in texts),
    ]
    return [*map(frame, deltas), frame({}, "stop"), b"data: [DONE]\n\n"]


@contextmanager
def serving(reply):
    provider = Provider()
    provider.default = Reply(reply) if isinstance(reply, list) else reply
    try:
        yield provider
    finally:
        provider.stop()


def drain(client: httpx2.Client, url, body=REQUEST):
    with client.stream("POST", url + PATH, json=body) as response:
        return sum(map(len, response.iter_bytes()))


def figure(milliseconds):
    return f"{milliseconds / 1000:.3g} s" if milliseconds >= 999.5 else f"{milliseconds:.3g} ms"


def table(title, header, rows):
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
