"""Tool calls and their answers, whatever format carries them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from preflight_tui.common.files import token
from preflight_tui.common.record import Record


class ToolCall(Record):
    tool: str
    arguments: Mapping[str, Any] | str
    """It is text for a tool that takes free-form input."""
    namespace: str = ""
    """Only some formats group their tools."""


class Answer(Record):
    """What a tool told the model."""

    text: str
    is_error: bool = False
    """Not every format says so."""
    images: Sequence[str] = ()
    """Each is in Base64."""
    id: str = ""
    """The call's id, by which the agent's own output may refer to it."""


class Request(Record):
    path: str
    headers: Mapping[str, str]
    """Their names are in lower case."""
    body: Mapping[str, Any]


class Reply(Record):
    """What the endpoint says: some calls by their ids, or else a text that ends the run."""

    calls: Mapping[str, ToolCall] = {}
    text: str = ""


class Wire(Protocol):
    """One model API's format, as one agent uses it. Replies are always server-sent events."""

    keep_alive: str = ": waiting\n\n"
    """An event that means nothing, for while the next call is not yet known."""

    def serves(self, path: str) -> bool:
        """Whether this is a path at which a model is asked."""

    def tools(self, request: Request) -> list[str]:
        """The names of the tools that the agent offers."""

    def answers(self, request: Request) -> dict[str, Answer]:
        """Every tool's answer in the request, by its call's id."""

    def events(self, reply: Reply, request: Request) -> str: ...

    def is_background_request(self, request: Request) -> bool:
        """Whether a request that has the prompt and tools is nevertheless no part of the main conversation."""
        return False

    def answer_background_request(self, request: Request) -> str | None:
        """The text for a request that decides nothing, such as one for a title.

        None means that the agent has left a decision to a model, which blocks the probe.
        """
        return None


class Chat(Wire):
    def serves(self, path: str) -> bool:
        return path.endswith("/chat/completions")

    def tools(self, request: Request) -> list[str]:
        return [tool[tool["type"]]["name"] for tool in request.body.get("tools") or ()]

    def answers(self, request: Request) -> dict[str, Answer]:
        messages = (message for message in request.body["messages"] if message["role"] == "tool")
        return {message["tool_call_id"]: _chat_answer(message["content"]) for message in messages}

    def events(self, reply: Reply, request: Request) -> str:
        calls = [
            {
                "index": index,
                "id": call_id,
                "type": "function",
                "function": {"name": call.tool, "arguments": json.dumps(call.arguments)},
            }
            for index, (call_id, call) in enumerate(reply.calls.items())
        ]
        delta = {"role": "assistant", **({"tool_calls": calls} if calls else {"content": reply.text})}
        choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if calls else "stop"}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        return f"data: {json.dumps({'choices': [choice], 'usage': usage})}\n\ndata: [DONE]\n\n"


def _chat_answer(content: str | list[dict[str, Any]]) -> Answer:
    return Answer(content if isinstance(content, str) else "".join(part.get("text", "") for part in content))


class Messages(Wire):
    keep_alive = 'event: ping\ndata: {"type": "ping"}\n\n'

    def serves(self, path: str) -> bool:
        return path.endswith("/messages")

    def tools(self, request: Request) -> list[str]:
        return [tool.get("name") or tool["type"] for tool in request.body.get("tools") or []]

    def answers(self, request: Request) -> dict[str, Answer]:
        contents = (block for message in request.body["messages"] for block in blocks(message["content"]))
        return {block["tool_use_id"]: _messages_answer(block) for block in contents if block["type"] == "tool_result"}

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


def _messages_answer(result: dict[str, Any]) -> Answer:
    content = blocks(result.get("content") or [])
    text = "\n".join(block["text"] for block in content if block["type"] == "text")
    images = [block["source"].get("data", "") for block in content if block["type"] == "image"]
    return Answer(text, bool(result.get("is_error")), images)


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
        """A search for tools is answered by the tools themselves, and has no output."""
        items = (item for item in request.body["input"] if item.get("type", "").endswith("_output"))
        return {item["call_id"]: _responses_answer(item.get("output", "")) for item in items}

    def events(self, reply: Reply, request: Request) -> str:
        items = [_item(call_id, call) for call_id, call in reply.calls.items()]
        message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply.text}]}
        events = [{"type": "response.output_item.done", "item": item} for item in items or [message]]
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        events.append({"type": "response.completed", "response": {"id": token(), "usage": usage}})
        return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


def _item(call_id: str, call: ToolCall) -> dict[str, Any]:
    if isinstance(call.arguments, str):
        return {"type": "custom_tool_call", "call_id": call_id, "name": call.tool, "input": call.arguments}
    if call.tool == "tool_search" and not call.namespace:
        return {"type": "tool_search_call", "call_id": call_id, "execution": "client", "arguments": call.arguments}
    item = {"type": "function_call", "call_id": call_id, "name": call.tool, "arguments": json.dumps(call.arguments)}
    return item | ({"namespace": call.namespace} if call.namespace else {})


def _responses_answer(output: str | list[dict[str, Any]]) -> Answer:
    if isinstance(output, str):
        return Answer(output)
    images = [part["image_url"].partition(",")[2] for part in output if "image_url" in part]
    return Answer("".join(part.get("text", "") for part in output), images=images)
