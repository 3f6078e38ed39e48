"""A scripted endpoint on loopback that stands for the user's own provider. It shares no code with the product.

    def script():
        answer = yield Call("exec_command", {"cmd": "true"})

    with ModelEndpoint() as endpoint, endpoint.playing(script()) as answers:
        ...  # launch an agent whose provider is at endpoint.url

To teach it another format, write a class like `Chat`, and add it to `FORMATS`.
"""

import base64
import json
import re
import struct
import threading
import uuid
import zlib
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAREWELL = "That is all."


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict | str
    """It is text for a tool that takes free-form input."""
    namespace: str = ""
    subagent: object = None
    """The script of the subagent that this call starts."""
    id: str = field(default_factory=lambda: f"call_{uuid.uuid4().hex}")


@dataclass(frozen=True)
class Answer:
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: dict
    content: bytes = field(repr=False)


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or [])


def _named_events(events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


class Responses:
    path_ending = "/responses"

    def offers_tools(self, body):
        """Interactive Codex offers them in its request for a title too, which alone has a format for the answer."""
        is_for_title = "format" in (body.get("text") or {})
        return not is_for_title and any(holder.get("tools") for holder in [body, *body["input"]])

    def answers(self, body):
        return {item["call_id"]: Answer(_text(item["output"])) for item in body["input"] if "output" in item}

    def stream(self, call, body):
        if call and isinstance(call.arguments, str):
            item = {"type": "custom_tool_call", "call_id": call.id, "name": call.tool, "input": call.arguments}
        elif call:
            arguments = json.dumps(call.arguments)
            item = {"type": "function_call", "call_id": call.id, "name": call.tool, "arguments": arguments}
            item |= {"namespace": call.namespace} if call.namespace else {}
        else:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": FAREWELL}]}
        placed = {"output_index": 0, "item": item | {"id": uuid.uuid4().hex, "status": "completed"}}
        response = {"id": uuid.uuid4().hex, "usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}}
        return _named_events(
            [
                {"type": "response.output_item.added", **placed},
                {"type": "response.output_item.done", **placed},
                {"type": "response.completed", "response": response},
            ]
        )


class Chat:
    path_ending = "/chat/completions"

    def offers_tools(self, body):
        return bool(body.get("tools"))

    def answers(self, body):
        messages = (message for message in body["messages"] if message["role"] == "tool")
        return {message["tool_call_id"]: Answer(_text(message["content"])) for message in messages}

    def stream(self, call, body):
        choice = {"index": 0, "finish_reason": "stop", "delta": {"role": "assistant", "content": FAREWELL}}
        if call:
            function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
            calls = [{"index": 0, "id": call.id, "type": "function", "function": function}]
            choice |= {"finish_reason": "tool_calls", "delta": {"role": "assistant", "tool_calls": calls}}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        return f"data: {json.dumps({'choices': [choice], 'usage': usage})}\n\ndata: [DONE]\n\n"


class Messages:
    path_ending = "/messages"

    def offers_tools(self, body):
        return bool(body.get("tools"))

    def answers(self, body):
        contents = (message["content"] for message in body["messages"] if isinstance(message["content"], list))
        return {
            block["tool_use_id"]: Answer(_text(block.get("content")), bool(block.get("is_error")))
            for content in contents
            for block in content
            if block["type"] == "tool_result"
        }

    def stream(self, call, body):
        if call:
            block = {"type": "tool_use", "id": call.id, "name": call.tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": FAREWELL}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": body["model"]}
        return _named_events(
            [
                {"type": "message_start", "message": message | {"content": [], "usage": usage}},
                {"type": "content_block_start", "index": 0, "content_block": block},
                {"type": "content_block_delta", "index": 0, "delta": delta},
                {"type": "content_block_stop", "index": 0},
                {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
                {"type": "message_stop"},
            ]
        )


class Bedrock(Messages):
    """The same events, each in a frame of Amazon's binary event stream."""

    path_ending = "/invoke-with-response-stream"
    content_type = "application/vnd.amazon.eventstream"

    def stream(self, call, body):
        events = re.findall(r"data: (.*)", super().stream(call, {"model": "bedrock"}))
        return b"".join(self._frame(base64.b64encode(event.encode())) for event in events)

    def _frame(self, event):
        fields = {b":message-type": b"event", b":event-type": b"chunk", b":content-type": b"application/json"}
        headers = b"".join(
            bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value for name, value in fields.items()
        )
        payload = b'{"bytes": "%s"}' % event
        lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
        frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
        return frame + struct.pack(">I", zlib.crc32(frame))


class GenerateContent:
    path_ending = ":streamGenerateContent"

    def offers_tools(self, body):
        return bool(body.get("tools"))

    def answers(self, body):
        parts = (part for content in body["contents"] for part in content["parts"])
        results = (part["functionResponse"] for part in parts if "functionResponse" in part)
        return {
            each["id"].removeprefix(f"{each['name']}__"): Answer(
                "".join(each["response"].values()), "error" in each["response"]
            )
            for each in results
        }

    def stream(self, call, body):
        part = {"functionCall": {"id": call.id, "name": call.tool, "args": call.arguments}} if call else None
        candidate = {"content": {"role": "model", "parts": [part or {"text": FAREWELL}]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}
        return f"data: {json.dumps({'candidates': [candidate], 'usageMetadata': usage})}\n\n"


FORMATS = [Responses(), Chat(), Messages(), Bedrock(), GenerateContent()]


class _Play:
    """A script starts at the first request, and moves on when its call is answered. A repeat gets the same call."""

    def __init__(self, script):
        self.answers = []
        self._script, self._call, self._has_begun = script, None, False
        self._subagent, self._own_ids = None, set()

    def next_call(self, answers):
        """A subagent's requests are those that answer none of this script's calls."""
        if self._subagent and self._own_ids.isdisjoint(answers):
            return self._subagent.next_call(answers)
        if not self._has_begun:
            self._has_begun, self._call = True, next(self._script, None)
        elif self._call and self._call.id in answers:
            self.answers.append(answers[self._call.id])
            try:
                self._call = self._script.send(self.answers[-1])
            except StopIteration:
                self._call = None
        if self._call and self._call.id not in self._own_ids:
            self._own_ids.add(self._call.id)
            self._subagent = _Play(self._call.subagent) if self._call.subagent else self._subagent
        return self._call


class ModelEndpoint(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        self.requests = []
        self.unexpected = []
        """The requests that came while no script was playing. They are refused."""
        self.play, self.other_plays = None, {}
        self._thread = threading.Thread(target=self.serve_forever, args=(0.02,))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self._thread.join()
        self.server_close()

    @contextmanager
    def playing(self, script, **by_prompt):
        """`script` is a generator that yields each `Call` and is sent its `Answer`. This gives the answers so far.

        An agent whose request has one of the words in `by_prompt` gets that script instead.
        """
        self.play = _Play(script)
        self.other_plays = {word.encode(): _Play(other) for word, other in by_prompt.items()}
        try:
            yield self.play.answers
        finally:
            self.play = None


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        request = Request(self.command, self.path, {name.lower(): text for name, text in self.headers.items()}, content)
        self.server.requests.append(request)
        play = self.server.play
        if not play:
            self.server.unexpected.append(request)
            return self.send_error(HTTPStatus.BAD_REQUEST)
        if "upgrade" in request.headers:  # With this answer, an agent gives up on WebSockets at once.
            return self.send_error(HTTPStatus.UPGRADE_REQUIRED)
        path = self.path.partition("?")[0]
        spoken = next((each for each in FORMATS if path.endswith(each.path_ending)), None)
        if not spoken or not content:
            return self.send_error(HTTPStatus.NOT_FOUND)
        body = json.loads(content)
        play = next((other for word, other in self.server.other_plays.items() if word in content), play)
        call = play.next_call(spoken.answers(body)) if spoken.offers_tools(body) else None
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", getattr(spoken, "content_type", "text/event-stream"))
        self.end_headers()
        stream = spoken.stream(call, body)
        return self.wfile.write(stream.encode() if isinstance(stream, str) else stream)

    do_GET = do_HEAD = do_PUT = do_DELETE = do_CONNECT = do_POST
    protocol_version = "HTTP/1.1"

    def end_headers(self):
        self.send_header("Connection", "close")
        super().end_headers()

    def log_message(self, *_):
        pass
