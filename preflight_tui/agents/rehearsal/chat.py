"""The format of OpenAI's Chat Completions API."""

import json
from typing import Any

from preflight_tui.agents.rehearsal.wire import Answer, Reply, Request, Wire


class Chat(Wire):
    def serves(self, path: str) -> bool:
        return path.endswith("/chat/completions")

    def tools(self, request: Request) -> list[str]:
        return [tool[tool["type"]]["name"] for tool in request.body.get("tools") or ()]

    def answers(self, request: Request) -> dict[str, Answer]:
        messages = (message for message in request.body["messages"] if message["role"] == "tool")
        return {message["tool_call_id"]: _answer(message["content"]) for message in messages}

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


def _answer(content: str | list[dict[str, Any]]) -> Answer:
    return Answer(content if isinstance(content, str) else "".join(part.get("text", "") for part in content))
