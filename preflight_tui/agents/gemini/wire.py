"""The format of the Gemini API, which Vertex AI shares."""

import json
from collections.abc import Sequence
from typing import Any

from preflight_tui.agents.rehearsal.wire import Answer, Reply, Request, Wire


class GenerateContent(Wire):
    keep_alive = "data: {}\n\n"
    """Its reader takes no comment."""

    def serves(self, path: str) -> bool:
        return path.endswith((":streamGenerateContent", ":generateContent"))

    def tools(self, request: Request) -> list[str]:
        groups = request.body.get("tools") or ()
        return [tool["name"] for group in groups for tool in group.get("functionDeclarations") or ()]

    def answers(self, request: Request) -> dict[str, Answer]:
        """Gemini CLI puts the tool's name before a call's id. For older models, an image lies beside the answer."""
        found = {}
        for content in request.body["contents"]:
            parts = content.get("parts") or ()
            for result in (part["functionResponse"] for part in parts if "functionResponse" in part):
                response = result["response"]
                text = str(response.get("error") or response.get("output") or "")
                images = _images([*parts, *result.get("parts", ())])
                found[result.get("id", "").rpartition("__")[2]] = Answer(text, "error" in response, images)
        return found

    def events(self, reply: Reply, request: Request) -> str:
        parts: list[dict[str, Any]] = [
            {"functionCall": {"id": call_id, "name": call.tool, "args": call.arguments}}
            for call_id, call in reply.calls.items()
        ] or [{"text": reply.text}]
        candidate = {"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}
        body = json.dumps({"candidates": [candidate], "usageMetadata": usage})
        return f"data: {body}\n\n" if request.path.endswith(":streamGenerateContent") else body


def _images(parts: Sequence[dict[str, Any]]) -> list[str]:
    return [part["inlineData"]["data"] for part in parts if "inlineData" in part]
