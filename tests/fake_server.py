"""An OpenAI-compatible server on loopback, whose replies a test scripts."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content, finish="stop", **message):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": content, **message}}
    return {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}}


def chunks_of(whole, size=7):
    for choice in whole["choices"]:
        for name, text in choice["message"].items():
            for start in range(0, len(text or ""), size):
                yield {"choices": [{"index": 0, "delta": {name: text[start : start + size]}}]}
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield {"choices": [], "usage": whole.get("usage")}


class FakeServer(ThreadingHTTPServer):
    """`reply` gets the last message's text.

    It returns a text, a `completion`, chunks, a status and maybe a body, or None to hang up.
    """

    streams = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.flags = ["--server", f"http://127.0.0.1:{self.server_port}/v1", "--model", "fake"]
        self.requests, self.keys, self.reply = [], set(), lambda prompt: "Nothing."
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def prompts(self):
        return [request["messages"][-1]["content"] for request in self.requests]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.keys.add(self.headers["Authorization"])
        reply = self.server.reply(request["messages"][-1]["content"])
        if reply is None:
            return
        reply = completion(reply) if isinstance(reply, str) else (reply, {}) if isinstance(reply, int) else reply
        status, body = reply if isinstance(reply, tuple) else (200, reply)
        is_stream = status == 200 and request.get("stream") and self.server.streams
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            if not is_stream:
                self.wfile.write(json.dumps(body).encode())
                return
            for chunk in chunks_of(body) if isinstance(body, dict) else body:
                self.wfile.write(f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode())
            self.wfile.write(b"data: [DONE]\n\n")
