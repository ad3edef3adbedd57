"""An OpenAI-compatible server on loopback, whose replies a test scripts."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content, finish="stop", **message):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": content, **message}}
    return {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}}


class FakeServer(ThreadingHTTPServer):
    """`reply` gets the last message's text. It returns a text, a `completion`, or a status with or without a body."""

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
        reply = completion(reply) if isinstance(reply, str) else (reply, {}) if isinstance(reply, int) else reply
        status, body = reply if isinstance(reply, tuple) else (200, reply)
        body = json.dumps(body).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            headers = {"Content-Type": "application/json", "Content-Length": len(body), "retry-after-ms": 1}
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)
