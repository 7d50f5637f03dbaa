"""xdist, pytest-asyncio and anyio."""

import pytest

import streamvcr


def test_workers_record_one_named_cassette_once_and_report_it(suite, provider):
    suite.write("""
        @pytest.mark.llm_cassette("shared")
        @pytest.mark.parametrize("n", "abcdefgh")
        def test_shared(n, llm_snapshot):
            assert [ask("common"), ask(n)] == llm_snapshot

        @pytest.mark.xdist_group("one")
        def test_own(llm_cassette):
            ask("own")
    """)
    options = ["-n2", "--dist=loadgroup", "--llm-record=all", "--snapshot-update"]
    result = suite.run(*options, subprocess=True, passed=9)

    result.stdout.fnmatch_lines(
        ["recorded *shared.json (9 live requests)", "recorded *test_own.json*"]
    )
    assert len(provider.seen) == 10
    assert len(streamvcr.load(suite.path / "cassettes/shared.json").streams) == 9
    assert suite.run(passed=9).ret == 0


@pytest.mark.parametrize(
    ("marker", "backend"), [("asyncio", "asyncio"), ("anyio", "asyncio"), ("anyio", "trio")]
)
def test_async_tests_record_replay_snapshot_and_sweep(suite, provider, marker, backend):
    suite.write(f"""
        @pytest.fixture
        def anyio_backend():
            return "{backend}"

        async def answer():
            async with openai.AsyncOpenAI(base_url=base_url(), api_key="dummy") as client:
                request = dict(model="m", messages=[dict(role="user", content="Hi")], stream=True)
                async with await client.chat.completions.create(**request) as events:
                    return [choice.to_dict() async for e in events for choice in e.choices]

        @pytest.mark.{marker}
        async def test_it(llm_cassette, llm_snapshot):
            assert await answer() == llm_snapshot
            assert [chunk async for chunk in llm_cassette.stream] == llm_snapshot

        @pytest.mark.{marker}
        async def test_sweep(llm_chaos):
            report = await llm_chaos.asweep(answer, faults=["truncate", "stall"], allow="swallowed")
            assert {{finding.fault.name for finding in report.findings}} == {{"truncate"}}
    """)
    result = suite.run("--llm-record=once", "--snapshot-update", subprocess=True, passed=2)
    result.stdout.fnmatch_lines(["recorded *test_it*"])
    suite.run(subprocess=True, passed=2)
    assert len(provider.seen) == 2
