import gzip
import json
from pathlib import Path

import pytest
import vcr
from support import chat
from support.foreign import URL, entry, fake_key, sse, texts, write

import streamvcr
from streamvcr.cassettes import files, format

KEY, TOKEN = fake_key(), fake_key("")
LEAKS = {
    "header": (entry("a", sent={"Authorization": f"Bearer {TOKEN}"}), "header authorization"),
    "cookie": (entry("a", received={"Set-Cookie": f"id={TOKEN}; Path=/"}), "header set-cookie"),
    "query": (entry("a", url=f"{URL}?key={TOKEN}"), "request 0, URL"),
    "prompt": (entry("a", prompt=f"Use {KEY}"), "request 0, body"),
    "deltas": (entry(KEY[:5], KEY[5:20], KEY[20:]), "response 0, body"),
    "gzip": (
        entry(body=gzip.compress(sse(KEY)), received={"Content-Encoding": "gzip"}),
        "response 0, body",
    ),
}


def as_ours(path):
    """With its secrets, as after an edit by hand."""
    ours = path.with_suffix(".json")
    ours.write_bytes(format.render(streamvcr.load(path)))
    path.unlink()
    return ours


@pytest.mark.parametrize("kind", ["c.yaml", "c.yaml.gz", "ours"])
@pytest.mark.parametrize("leak", LEAKS)
def test_a_secret_is_found_and_scrubbed(cli, leak, kind):
    one, place = LEAKS[leak]
    path = write(Path("c.yaml" if kind == "ours" else kind), one, entry("b", prompt="Next"))
    path = as_ours(path) if kind == "ours" else path
    path.chmod(0o640)
    mode = path.stat().st_mode
    shown = cli("check", ".", status=1) + cli("check", ".", "--json", status=1) + cli("scrub", ".")
    assert shown.count(place) == 3
    cli("check", path, "--strict")
    cassette = streamvcr.load(path)
    assert (cassette.foreign, texts(cassette)[1], path.stat().st_mode) == (
        kind != "ours",
        "b",
        mode,
    )
    assert path.read_bytes().startswith(b"\x1f\x8b") == kind.endswith(".gz")
    everything = shown + files.unpacked(path.read_bytes(), path).decode() + "".join(texts(cassette))
    assert KEY[20:] not in everything
    assert TOKEN not in everything


def test_a_secret_outside_the_interactions(cli):
    path = write(Path("c.yaml"), entry("a"))
    path.write_text(f"# Recorded with {KEY}\n{path.read_text()}metadata:\n  key: {KEY}\n")
    assert "c.yaml: line 1\n" in cli("check", path, status=1)
    cli("scrub", path)
    assert KEY not in path.read_text()


def test_a_secret_across_a_snapshots_lines(cli):
    path = Path("__snapshots__/test_a/test_it.jsonl")
    path.parent.mkdir(parents=True)
    path.write_text("".join(json.dumps({"delta": d}) + "\n" for d in ("Use ", KEY[:9], KEY[9:])))
    assert "test_it.jsonl: line 2" in cli("check", ".", status=1)
    cli("scrub", ".")
    deltas = [json.loads(line)["delta"] for line in path.read_text().splitlines()]
    assert deltas == ["Use ", "<redacted:secret>", ""]
    path.write_text('{"delta": "a"}\n{"delta"\n')
    assert "line 2: it is not JSON" in cli("check", ".", status=1)


def test_stand_ins_are_no_secrets_and_a_clean_file_is_not_touched(cli):
    headers = {"Authorization": "Bearer test_openai_api_key", "Cookie": "a=**REDACTED-COOKIE**"}
    path = write(Path("c.yaml"), entry("a", sent=headers, url=f"{URL}?key=DUMMY"))
    before = path.read_bytes(), path.stat().st_ino
    cli("check", path, "--strict")
    assert cli("scrub", path) == "Scrubbed 0 of 1 file.\n"
    assert (path.read_bytes(), path.stat().st_ino) == before


def test_vcrpy_plays_a_scrubbed_file(cli, provider):
    with vcr.use_cassette("c.yaml"):
        recorded = chat.ask(api_key=KEY)
    assert "Scrubbed 1" in cli("scrub", "c.yaml")
    with vcr.use_cassette("c.yaml", record_mode="none") as cassette:
        assert chat.ask() == recorded
    assert cassette.requests[0].headers["user-agent"].startswith("OpenAI")
    assert len(provider.seen) == 1


@pytest.mark.parametrize(
    ("body", "note"),
    [
        (sse("a").replace(b'"model"', b'"novelty":1,"model"'), "unknown field novelty"),
        (sse("a")[:200], "response 0: it has an error"),
    ],
    ids=["unknown", "broken"],
)
def test_notes_fail_only_a_strict_check(cli, body, note):
    assert note in cli("check", write(Path("c.yaml"), entry(body=body.decode())))
    report = json.loads(cli("check", "c.yaml", "--strict", "--json", status=1))
    assert (report["ok"], [finding["kind"] for finding in report["findings"]]) == (False, ["note"])


def test_a_folders_other_files_are_passed_over_but_damaged_cassettes_are_not(cli):
    good = write(Path("cassettes/good.yaml"), entry("a")).read_text()
    others = {
        "package.json": '{"scripts": {"streamvcr": "streamvcr check ."}, "uri": "x"}',
        "broken.json": "{",
        "events.jsonl": "not JSON",
        "cassettes/settings.yaml": "name: value",
        "cassettes/notes.txt": "",
    }
    damaged = {
        "cut.yaml": good[:60],
        "cut.json": '{"streamvcr": 1, "inter',
        "merge.yaml": f"<<<<<<< HEAD\n{good}=======\n>>>>>>> main\n",
        "cassettes/empty.json": "",
        "cassettes/lfs.yaml.gz": "version https://git-lfs.github.com/spec/v1\n",
    }
    for name, text in (others | damaged).items():
        Path(name).write_text(text)
    for command in ("check", "scrub"):
        report = json.loads(cli(command, ".", "--json", status=1))
        assert report["files"] == len(damaged) + 1
        assert {(f["kind"], Path(f["path"])) for f in report["findings"]} == {
            ("damage", Path(name)) for name in damaged
        }
    assert "not a cassette" in cli("check", "cassettes/settings.yaml", status=1)


@pytest.mark.parametrize("args", [[], ["missing"], ["."], [".", "--unknown"]])
def test_misuse(cli, args):
    assert "Error: " in cli("check", *args, status=2)


@pytest.mark.parametrize("syntax", ["yaml", "json"])
def test_a_cassette_with_any_name_is_checked(cli, syntax):
    write(Path(f"cassettes/c.{syntax}"), LEAKS["header"][0]).rename("cassettes/greeting")
    assert "greeting: request 0, header authorization" in cli("check", ".", status=1)


def test_damage_counts_in_a_subfolder_that_is_named(cli):
    write(Path("cassettes/test_a/good.yaml"), entry("a")).with_name("empty.yaml").touch()
    assert "empty.yaml: it is empty" in cli("check", "cassettes/test_a", status=1)
