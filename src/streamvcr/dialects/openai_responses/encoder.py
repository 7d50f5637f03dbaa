"""An answer as a response object, and as the events that build it up."""

from collections.abc import Iterator
from dataclasses import replace

from streamvcr import chunks
from streamvcr.dialects.base import Answer, Block, input_total, token_total
from streamvcr.dialects.openai_responses.decoder import ENCRYPTED
from streamvcr.jsonio import Json


def response(answer: Answer, reason: str | None) -> Json:
    """Without a `reason`, it is still in progress."""
    status = {None: "in_progress", "completed": "completed"}.get(reason, "incomplete")
    return {
        "id": answer.id,
        "object": "response",
        "created_at": 0,
        "status": status,
        "error": None,
        "incomplete_details": {"reason": reason} if status == "incomplete" else None,
        "model": answer.model,
        "output": [_item(answer, index) for index in range(len(answer.blocks))],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": answer.usage and _usage(answer.usage),
    }


def events(answer: Answer, reason: str | None) -> Iterator[Json]:
    opening = response(replace(answer, blocks=[], usage=None), None)
    yield _event("created", response=opening)
    yield _event("in_progress", response=opening)
    for index, block in enumerate(answer.blocks):
        item = _item(answer, index)
        empty = {
            key: type(item[key])() for key in ("content", "summary", "arguments") if key in item
        }
        started = item | empty | {"status": "in_progress"}
        yield _event("output_item.added", output_index=index, item=started)
        for event in _content_events(block, item):
            yield {**event, "item_id": item["id"], "output_index": index}
        if block.closed:
            yield _event("output_item.done", output_index=index, item=item)
    if reason:
        last = response(answer, reason)
        yield _event(last["status"], response=last)


def _event(kind: str, **fields: object) -> Json:
    return {"type": f"response.{kind}", **fields}


def _item(answer: Answer, index: int) -> Json:
    block = answer.blocks[index]
    at_limit = answer.finish is not None and answer.finish.unified == "length"
    status = "incomplete" if at_limit and index == len(answer.blocks) - 1 else "completed"
    if block.kind == "tool-input":
        call = {"call_id": block.id, "name": block.name, "arguments": block.text}
        return {"id": f"fc_{index}", "type": "function_call", "status": status, **call}
    if block.kind == "text":
        content = [{"type": "output_text", "text": block.text, "annotations": [], "logprobs": []}]
        message = {"role": "assistant", "content": content}
        return {"id": f"msg_{index}", "type": "message", "status": status, **message}
    summary = [{"type": "summary_text", "text": block.text}] if block.deltas else []
    item = {"id": block.detail(ENCRYPTED, "id") or f"rs_{index}", "type": "reasoning"}
    data = block.detail(ENCRYPTED, "data")
    return {**item, "summary": summary} | ({"encrypted_content": data} if data else {})


def _content_events(block: Block, item: Json) -> Iterator[Json]:
    if block.kind == "tool-input":
        yield from (_event("function_call_arguments.delta", delta=text) for text in block.deltas)
        if block.closed:
            yield _event("function_call_arguments.done", name=block.name, arguments=block.text)
        return
    is_text = block.kind == "text"
    part_kind = "content_part" if is_text else "reasoning_summary_part"
    text_kind = "output_text" if is_text else "reasoning_summary_text"
    at = {"content_index" if is_text else "summary_index": 0}
    with_text: Json = {**at, "logprobs": []} if is_text else at
    for part in item["content" if is_text else "summary"]:
        yield _event(f"{part_kind}.added", **at, part=part | {"text": ""})
        yield from (_event(f"{text_kind}.delta", **with_text, delta=text) for text in block.deltas)
        if block.closed:
            yield _event(f"{text_kind}.done", **with_text, text=block.text)
            yield _event(f"{part_kind}.done", **at, part=part)


def _usage(usage: chunks.Usage) -> Json:
    return {
        "input_tokens": input_total(usage) or 0,
        "input_tokens_details": {
            "cached_tokens": usage.cached_input_tokens or 0,
            "cache_write_tokens": usage.cache_creation_input_tokens or 0,
        },
        "output_tokens": usage.output_tokens or 0,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
        "total_tokens": token_total(usage),
    }
