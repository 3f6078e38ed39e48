"""The format of Anthropic's Messages API."""

import json
from typing import Any

from preflight_tui.agents.rehearsal.wire import Answer, Reply, Request, Wire
from preflight_tui.common.files import token


class Messages(Wire):
    keep_alive = 'event: ping\ndata: {"type": "ping"}\n\n'

    def serves(self, path: str) -> bool:
        return path.endswith("/messages")

    def tools(self, request: Request) -> list[str]:
        return [tool.get("name") or tool["type"] for tool in request.body.get("tools") or []]

    def answers(self, request: Request) -> dict[str, Answer]:
        contents = (block for message in request.body["messages"] for block in blocks(message["content"]))
        return {block["tool_use_id"]: _answer(block) for block in contents if block["type"] == "tool_result"}

    def events(self, reply: Reply, request: Request) -> str:
        parts: list[tuple[dict[str, Any], dict[str, Any]]] = [
            (
                {"type": "tool_use", "id": call_id, "name": call.tool, "input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)},
            )
            for call_id, call in reply.calls.items()
        ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text})]
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{token()}", "type": "message", "role": "assistant", "model": request.body.get("model")}
        events: list[dict[str, Any]] = [{"type": "message_start", "message": message | {"content": [], "usage": usage}}]
        for index, (block, delta) in enumerate(parts):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events.append({"type": "content_block_delta", "index": index, "delta": delta})
            events.append({"type": "content_block_stop", "index": index})
        ending = {"stop_reason": "tool_use" if reply.calls else "end_turn"}
        events += [{"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]
        return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def blocks(content: str | list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Content that is one text may be written without its block."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _answer(result: dict[str, Any]) -> Answer:
    content = blocks(result.get("content") or [])
    text = "\n".join(block["text"] for block in content if block["type"] == "text")
    images = [block["source"].get("data", "") for block in content if block["type"] == "image"]
    return Answer(text, bool(result.get("is_error")), images)
