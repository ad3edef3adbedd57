"""As much of the Hub as its real clients need to push and load. It has no Xet.

It refuses what the Hub is documented to refuse: an unknown licence, too many files in a folder, an upload past the
storage limit, and reading a private or gated repository without a token.
"""

import base64
import hashlib
import json
import posixpath
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import yaml

WRITE_TOKEN, READ_TOKEN = "hf_writeToken", "hf_readToken"
_API = re.compile(r"/api/(dataset|model)s/([^/]+/[^/]+)(?:/([\w-]+)(?:/([^/]+))?(?:/(.*))?)?")
_FILE = re.compile(r"(?:/(dataset)s)?/([^/]+/[^/]+)/resolve/([^/]+)/(.*)")


def card_errors(text):
    fields = yaml.safe_load(text.split("---")[1]) or {} if text.startswith("---") else {}
    licence = fields.get("license", "mit")
    if licence not in ("mit", "apache-2.0", "cc-by-4.0", "cc-by-nc-4.0", "other"):
        return ['"license" must be one of [apache-2.0, mit, ...]']
    return ['"license_name" is not allowed'] * ("license_name" in fields and licence != "other")


class Repository:
    def __init__(self, private):
        self.private, self.gated, self.commits = private, False, {}
        self.commit({})

    def commit(self, files):
        self.head = hashlib.sha1(f"{id(self)} {len(self.commits)}".encode()).hexdigest()
        self.commits[self.head] = self.files = files


class FakeHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.blobs = {}, {}
        self.files_a_folder, self.is_full, self.bytes_read = 10_000, False, 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def files(self, name, kind="dataset"):
        return self.repositories[kind, name].files


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, body, status=200, headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.server.bytes_read += len(body) * ("/resolve/" in self.path)
            self.wfile.write(body)

    def missing(self, what, **headers):
        self.answer({"error": what}, 404, {"X-Error-Code": f"{what}NotFound", **headers})

    def handle_any(self):
        hub, address = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if address.path == "/api/validate-yaml":
            errors = card_errors(json.loads(body)["content"])
            return self.answer({"errors": [{"message": error} for error in errors]}, 400 if errors else 200)
        if address.path == "/api/repos/create":
            return self.create(json.loads(body), token)
        if address.path.endswith("/objects/batch"):
            if hub.is_full:
                return self.answer({"error": "Private repository storage limit reached, please upgrade your plan"}, 403)
            objects = json.loads(body)["objects"]
            links = [{**each, "actions": {"upload": {"href": f"{hub.url}/blobs/{each['oid']}"}}} for each in objects]
            return self.answer({"objects": links})
        if address.path.startswith("/blobs/"):
            hub.blobs[address.path.removeprefix("/blobs/")] = body
            return self.answer({})
        if match := _API.fullmatch(address.path):
            kind, name, action, revision, path = match.groups()
        elif match := _FILE.fullmatch(address.path):
            action, (kind, name, revision, path) = "resolve", match.groups()
        else:
            return self.missing("Entry")
        repository, is_known = hub.repositories.get((kind or "model", name)), token in (WRITE_TOKEN, READ_TOKEN)
        if not repository or (repository.private and not is_known):
            return self.missing("Repo")
        if repository.gated and not is_known and action == "resolve" and path != "README.md":
            return self.answer({"error": "Access is restricted"}, 401, {"X-Error-Code": "GatedRepo"})
        if action == "settings":
            repository.gated = json.loads(body)["gated"]
            return self.answer({})
        sha = repository.head if revision in (None, "main") else revision
        if sha not in repository.commits:
            return self.missing("Revision")
        if action in ("preupload", "commit"):
            return self.write(repository, action, body) if token == WRITE_TOKEN else self.answer({}, 403)
        return self.read(repository, name, sha, action, unquote(path or ""), parse_qs(address.query), body)

    do_GET = do_HEAD = do_POST = do_PUT = handle_any

    def create(self, request, token):
        if token not in (WRITE_TOKEN, READ_TOKEN):
            return self.answer({"error": "Invalid credentials"}, 401)
        key = kind, name = request.get("type") or "model", f"{request['organization'] or 'me'}/{request['name']}"
        status = 409 if key in self.server.repositories else 200 if token == WRITE_TOKEN else 403
        if status == 200:
            self.server.repositories[key] = Repository(request.get("private") or request.get("visibility") == "private")
        return self.answer({"url": f"{self.server.url}/{'datasets/' * (kind == 'dataset')}{name}"}, status)

    def write(self, repository, action, body):
        if action == "preupload":
            paths = [file["path"] for file in json.loads(body)["files"]]
            mode = {path: "lfs" if path.endswith((".parquet", ".safetensors")) else "regular" for path in paths}
            return self.answer({"files": [{"path": p, "uploadMode": mode[p], "shouldIgnore": False} for p in paths]})
        files = dict(repository.files)
        for key, value in (json.loads(line).values() for line in body.splitlines()):
            if key == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif key == "lfsFile":
                files[value["path"]] = self.server.blobs[value["oid"]]
            elif key == "deletedFile":
                del files[value["path"]]
        if max(Counter(map(posixpath.dirname, files)).values(), default=0) > self.server.files_a_folder:
            return self.answer({"error": "Your push was rejected because a directory has too many files."}, 400)
        if errors := card_errors(files.get("README.md", b"").decode()):
            return self.answer({"error": errors[0]}, 400)
        repository.commit(files)
        return self.answer({"commitOid": repository.head, "commitUrl": f"{self.server.url}/me/any/commit/0"})

    def read(self, repository, name, sha, action, path, query, body):
        files = repository.commits[sha]
        if action == "resolve":
            if path not in files:
                return self.missing("Entry", **{"X-Repo-Commit": sha})
            headers = {"X-Repo-Commit": sha, "ETag": f'"{hashlib.sha1(files[path]).hexdigest()}"'}
            if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
                return self.answer(files[path][int(wanted[1]) : int(wanted[2] or 2**40) + 1], 206, headers)
            return self.answer(files[path], 200, headers)
        folders = {name[: slash.start()] for name in files for slash in re.finditer("/", name)}
        entries = [{"type": "directory", "path": folder, "oid": "0"} for folder in sorted(folders)]
        entries += [
            {"type": "file", "path": file, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
            for file, content in files.items()
        ]
        if action == "paths-info":
            return self.answer([entry for entry in entries if entry["path"] in parse_qs(body.decode())["paths"]])
        if action == "tree":
            if path and path not in folders:
                return self.missing("Entry")
            depth = ".+" if query.get("recursive", [""])[0].lower() == "true" else "[^/]+"
            inside = re.compile(re.escape(f"{path}/" if path else "") + depth)
            return self.answer([entry for entry in entries if inside.fullmatch(entry["path"])])
        siblings = [{"rfilename": file} for file in files]
        return self.answer(
            {
                "id": name,
                "sha": sha,
                "private": bool(repository.private),
                "gated": repository.gated,
                "siblings": siblings,
            }
        )
