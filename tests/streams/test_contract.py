import pytest

from streamvcr import check_contract, parts, to_json

START, TEXT, END = parts.StreamStart(), parts.TextStart("a"), parts.TextEnd("a")
FINISH = parts.Finish(parts.FinishReason("stop"), parts.Usage())
ERROR = parts.Error(parts.StreamError("x"))


@pytest.mark.parametrize(
    ("sequence", "expected"),
    [
        ([], [(0, "empty")]),
        ([FINISH], [(0, "before stream-start")]),
        ([START, START, FINISH], [(1, "second stream-start")]),
        ([START, TEXT], [(1, "no finish or error"), (1, "still open")]),
        ([START, ERROR, FINISH], [(2, "follows error")]),
        ([START, FINISH, parts.Raw(1)], [(2, "follows finish")]),
        ([START, parts.TextDelta("a", "x"), END, FINISH], [(1, "not open"), (2, "not open")]),
        ([START, TEXT, parts.ReasoningDelta("a", "x"), END, FINISH], [(2, "not open")]),
        ([START, TEXT, END, TEXT, END, FINISH], [(3, "again")]),
        (
            [START, TEXT, END, parts.ReasoningStart("a"), parts.ReasoningEnd("a"), FINISH],
            [(3, "again")],
        ),
        ([START, TEXT, ERROR], [(2, "still open at error")]),
        ([START, TEXT, parts.ToolInputStart("a", "f"), END, parts.ToolInputEnd("a"), FINISH], []),
        ([START, parts.ToolCall("c", "f", "{}"), parts.Unknown("later", {}), ERROR], []),
    ],
)
def test_violations(sequence, expected):
    found = check_contract(sequence)
    assert found == check_contract(map(to_json, sequence))
    for violation, (position, words) in zip(found, expected, strict=True):
        assert violation.position == position
        assert words in violation.message
