"""The format of OpenAI's Responses API."""

import json
from typing import Any

from preflight_tui.agents.rehearsal.wire import Answer, Call, Reply, Request, Wire
from preflight_tui.common.files import token


class Responses(Wire):
    def serves(self, path: str) -> bool:
        return path.endswith("/responses")

    def tools(self, request: Request) -> list[str]:
        """Tools may also come inside an input item, and inside namespaces."""
        names, holders = [], [request.body, *request.body["input"]]
        while holders:
            tools = holders.pop().get("tools") or []
            names += [tool.get("name") or tool["type"] for tool in tools]
            holders += tools
        return names

    def answers(self, request: Request) -> dict[str, Answer]:
        items = (item for item in request.body["input"] if item.get("type", "").endswith("_call_output"))
        return {item["call_id"]: _answer(item["output"]) for item in items}

    def events(self, reply: Reply, request: Request) -> str:
        items = [_item(call_id, call) for call_id, call in reply.calls.items()]
        message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply.text}]}
        events = [{"type": "response.output_item.done", "item": item} for item in items or [message]]
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        events.append({"type": "response.completed", "response": {"id": token(), "usage": usage}})
        return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


def _item(call_id: str, call: Call) -> dict[str, Any]:
    if isinstance(call.arguments, str):
        return {"type": "custom_tool_call", "call_id": call_id, "name": call.tool, "input": call.arguments}
    return {"type": "function_call", "call_id": call_id, "name": call.tool, "arguments": json.dumps(call.arguments)}


def _answer(output: str | list[dict[str, Any]]) -> Answer:
    if isinstance(output, str):
        return Answer(output)
    images = [part["image_url"].partition(",")[2] for part in output if "image_url" in part]
    return Answer("".join(part.get("text", "") for part in output), images=images)
