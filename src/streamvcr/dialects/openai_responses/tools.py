"""The output items that are calls, but not of functions. Each has fields of its own."""

from streamvcr import parts
from streamvcr.dialects.base import json_text, without
from streamvcr.dialects.sink import Sink, expect
from streamvcr.jsonio import Json

INPUT_FIELDS = {
    "apply_patch_call": ("operation",),
    "code_interpreter_call": ("code", "container_id"),
    "computer_call": ("action", "actions", "pending_safety_checks"),
    "custom_tool_call": ("input",),
    "file_search_call": ("queries",),
    "image_generation_call": (),
    "local_shell_call": ("action",),
    "mcp_approval_request": ("arguments",),
    "mcp_call": ("arguments",),
    "program": ("code",),
    "shell_call": ("action",),
    "tool_search_call": ("arguments",),
    "web_search_call": (),
}
_HOLD_THEIR_RESULT = {
    "code_interpreter_call",
    "file_search_call",
    "image_generation_call",
    "mcp_call",
    "web_search_call",
}
_IDENTITY = "type", "id", "call_id", "name"


class Tools:
    def __init__(self, out: Sink) -> None:
        self.out = out
        self.names: dict[str, str] = {}
        self.latest: dict[str, str] = {}
        self.called: dict[int, str] = {}

    def begin(self, index: int, item: Json) -> None:
        """Other calls wait for their end, as their ids and their executor may still change."""
        if item["type"] in _HOLD_THEIR_RESULT:
            self.open(index, item)

    def open(self, index: int, item: Json) -> None:
        id, name = _id(item), _name(item)
        remote, mcp = _run_by_provider(item), item["type"].startswith("mcp_")
        self.out.tool(index, id, name, provider_executed=remote, dynamic=mcp)
        self.names[id], self.latest[name] = name, id

    def call(self, index: int, item: Json) -> str:
        """Returns the call's id."""
        if index not in self.called:
            self.open(index, item)
            keys = INPUT_FIELDS[item["type"]]
            input = item.get("arguments", {key: item[key] for key in keys if key in item})
            self.out.tool(index, arguments=input if isinstance(input, str) else json_text(input))
            if item["type"] not in _HOLD_THEIR_RESULT:
                rest = without(item, *_IDENTITY, *keys, "status")
                self.out.annotate("tool-input", index, itemId=item.get("id"), **rest)
            self.out.close("tool-input", index)
            self.called[index] = _id(item)
        return self.called[index]

    def end(self, index: int, item: Json) -> None:
        id, kind = self.call(index, item), item["type"]
        if kind == "mcp_approval_request":
            self.out.part(parts.ToolApprovalRequest(id, id))
        elif kind in _HOLD_THEIR_RESULT:
            image = _image(item) if kind == "image_generation_call" else None
            said = (*_IDENTITY, *INPUT_FIELDS[kind], *(["result"] if image else []))
            self.result(id, item, said)
            if image:
                self.out.part(image)

    def preview(self, index: int, item: Json, event: Json) -> None:
        result = {"result": event["partial_image_b64"]}
        id = self.call(index, item)
        self.out.part(parts.ToolResult(id, _name(item), result, preliminary=True))

    def output(self, item: Json) -> None:
        """A result that is an item of its own. A tool search's may not name its call."""
        latest = self.latest.get(_name(item)) or _id(item)
        self.result(expect(item.get("call_id"), str) or latest, item, _IDENTITY)

    def result(self, id: str, item: Json, said: tuple[str, ...]) -> None:
        result = {key: value for key, value in item.items() if key not in said}
        failed = item.get("status") == "failed" or bool(item.get("error"))
        name, mcp = self.names.get(id) or _name(item), item["type"] == "mcp_call"
        self.out.part(parts.ToolResult(id, name, result, failed, dynamic=mcp))


def _id(item: Json) -> str:
    return expect(item.get("call_id") or item.get("id"), str) or ""


def _name(item: Json) -> str:
    kind: str = item["type"]
    return expect(item.get("name"), str) or kind.removesuffix("_output").removesuffix("_call")


def _run_by_provider(item: Json) -> bool:
    match item:
        case {"type": "tool_search_call"}:
            return item.get("execution") != "client"
        case {"type": "shell_call", "environment": {"type": environment}}:
            return bool(environment != "local")
    return item["type"] in (*_HOLD_THEIR_RESULT, "mcp_approval_request", "program")


def _image(item: Json) -> parts.File | None:
    try:
        data = parts.FileBytes.from_base64(item.get("result") or "")
    except ValueError:  # It stays in the result, as text.
        return None
    return parts.File(data, f"image/{item.get('output_format') or 'png'}") if data.data else None
