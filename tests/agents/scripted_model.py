"""A model on loopback that makes a fixed list of tool calls, in the four dialects agents speak."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}


def _count(tree, is_result):
    if isinstance(tree, dict):
        return 1 if is_result(tree) else _count(list(tree.values()), is_result)
    return sum(_count(each, is_result) for each in tree) if isinstance(tree, list) else 0


def _is_result(item):
    kinds = ("tool_result", "function_call_output", "custom_tool_call_output")
    return item.get("type") in kinds or item.get("role") == "tool" or "functionResponse" in item


def _messages(call, text, id_):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    if call:
        block = {"type": "tool_use", "id": id_, "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    message = {"id": f"m{id_}", "role": "assistant", "model": "m", "content": [], "usage": USAGE}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": message | {"type": "message"}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": USAGE},
        {"type": "message_stop"},
    ]


def _responses(call, text, id_):
    content = [{"type": "output_text", "text": text}]
    item = {"type": "message", "role": "assistant", "id": id_, "content": content}
    if call and isinstance(call[1], str):
        item = {"type": "custom_tool_call", "call_id": id_, "name": call[0], "input": call[1]}
    elif call:
        item = {"type": "function_call", "call_id": id_, "name": call[0]}
        item["arguments"] = json.dumps(call[1])
    return [
        {"type": "response.created", "response": {"id": id_}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": id_, "usage": USAGE}},
    ]


def _chat(call, text, id_):
    message = {"role": "assistant", "content": text}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        message["tool_calls"] = [{"index": 0, "id": id_, "type": "function", "function": function}]
    finish = "tool_calls" if call else "stop"
    choice = {"index": 0, "delta": message, "message": message, "finish_reason": finish}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    return [{"id": id_, "model": "m", "created": 1, "choices": [choice], "usage": usage}]


def _gemini(call, text, _id):
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": text}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": {"totalTokenCount": 2}}]


DIALECTS = {"/messages": _messages, "/responses": _responses, "/chat/": _chat, "Content": _gemini}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def _send(self, kind, text):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        self.server.fetched.append(self.path)
        self._send("application/json", '{"data": [], "models": []}')

    def do_POST(self):
        model = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model.requests.append(body)
        model.headers.append(str(self.headers))
        done = _count([body.get(key) for key in ("messages", "input", "contents")], _is_result)
        call = model.calls[done] if body.get("tools") and done < len(model.calls) else None
        if model.meeting and body.get("tools") and done == model.meeting_step:
            model.meeting.wait()
        dialect = next((make for sign, make in DIALECTS.items() if sign in self.path), _chat)
        events = dialect(call, model.text, f"call_{done}")
        if not body.get("stream") and "stream" not in self.path:
            self._send("application/json", json.dumps(events[-1]))
            return
        names = (f"event: {each['type']}\n" if "type" in each else "" for each in events)
        lines = [f"{n}data: {json.dumps(each)}\n\n" for n, each in zip(names, events, strict=True)]
        self._send("text/event-stream", "".join(lines) + "data: [DONE]\n\n" * (dialect is _chat))


class ScriptedModel(ThreadingHTTPServer):
    """Set `calls` to pairs of a tool's name and its arguments. After them it says `text`."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.calls, self.text = [], "all done"
        # A barrier at which agents wait for each other, once they have made that many calls.
        self.meeting, self.meeting_step = None, 0
        self.requests, self.headers, self.fetched = [], [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_):
        """Agents drop their connections when they exit."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def heard(self):
        return json.dumps(self.requests)
