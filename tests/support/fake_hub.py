"""A fake of the Hub endpoints that publishing and downloading use."""

import base64
import hashlib
import json
import re
import shutil
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from urllib.parse import unquote, urlsplit

from scripts.support.processes import read_files

ZERO_GPU = "zero-a10g"
FREE_ZERO_GPU_SPACES = 2


@dataclass
class Repo:
    private: bool = False
    gated: bool = False
    files: dict = field(default_factory=dict)
    hardware: str | None = None

    @property
    def commit(self):
        return hashlib.sha1(repr(sorted(self.files.items())).encode()).hexdigest()


class FakeHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubRequestHandler)
        self.repos = {}  # (kind, id) → Repo
        self.requests = []
        self.has_paid_plan = False
        self.has_write_access = True
        self.unblocked = Event()  # requests block while it is clear
        self.unblocked.set()
        self.url = f"http://127.0.0.1:{self.server_port}"
        Thread(target=self.serve_forever, daemon=True).start()

    def create_publishable_bundle(self, model_directory, bundle_directory, output_directory):
        """Host the model as me/tiny, and return a copy of the bundle that refers to that repository."""
        repo = self.repos["model", "me/tiny"] = Repo(files=read_files(model_directory))
        shutil.copytree(bundle_directory, output_directory)
        manifest = json.loads((output_directory / "manifest.json").read_bytes())
        for path in (output_directory / "manifest.json", output_directory / "sae" / "cfg.json"):
            text = path.read_text().replace(manifest["model"], "me/tiny")
            path.write_text(text.replace(manifest["revision"], repo.commit))
        return output_directory


class HubRequestHandler(BaseHTTPRequestHandler):
    def route_request(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append(path)
        hub.unblocked.wait()
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if path == "/api/validate-yaml":
            return self.send_reply({})
        is_write = path == "/api/repos/create" or re.search("/(commit|preupload)/|/hardware$", path)
        if is_write and not hub.has_write_access:
            return self.send_reply({"error": "The token has no write access"}, 403)
        if path == "/api/repos/create":
            return self.create_repo(json.loads(body))
        if match := re.fullmatch("/api/spaces/(.+)/hardware", path):
            return self.set_hardware(hub.repos["space", match[1]], json.loads(body)["flavor"])
        match = re.fullmatch(
            r"(?:/api)?(?:/(model|space|dataset)s)?/([^/]+/[^/]+)(?:/(\w+)/[^/]+/?(.*))?", path
        )
        repo = match and hub.repos.get((match[1] or "model", match[2]))
        if not repo:
            return self.send_reply({}, 404, {"X-Error-Code": "RepoNotFound"})
        return getattr(self, f"handle_{match[3] or 'revision'}")(repo, match[2], match[4], body)

    do_GET = do_HEAD = do_POST = route_request

    def create_repo(self, request):
        hub = self.server
        kind, name = request.get("type") or "model", f"{request['organization']}/{request['name']}"
        url = f"{hub.url}/{'spaces/' * (kind == 'space')}{name}"
        hardware = request.get("hardware", "cpu-basic") if kind == "space" else None
        if hardware and not self.is_covered_by_plan(hardware):
            return self.send_reply({"error": "Payment required"}, 402)
        if (kind, name) in hub.repos:
            return self.send_reply({"error": "You already created this repo", "url": url}, 409)
        private = request.get("private") or request.get("visibility") == "private"
        hub.repos[kind, name] = Repo(private=private, hardware=hardware)
        return self.send_reply({"url": url})

    def set_hardware(self, repo, hardware):
        if hardware != repo.hardware and not self.is_covered_by_plan(hardware):
            return self.send_reply({"error": "Payment required"}, 402)
        repo.hardware = hardware
        return self.send_reply({"stage": "BUILDING", "hardware": {"current": None, "requested": hardware}})

    def is_covered_by_plan(self, hardware):
        space_count = sum(repo.hardware == ZERO_GPU for repo in self.server.repos.values())
        return self.server.has_paid_plan or (hardware == ZERO_GPU and space_count < FREE_ZERO_GPU_SPACES)

    def handle_revision(self, repo, name, *_):
        siblings = [{"rfilename": path} for path in repo.files]
        self.send_reply({"id": name, "sha": repo.commit, "private": repo.private, "siblings": siblings})

    def handle_tree(self, repo, *_):
        entries = [
            {"type": "file", "path": path, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
            for path, content in repo.files.items()
        ]
        self.send_reply(entries)

    def handle_preupload(self, repo, name, _, body):
        paths = [file["path"] for file in json.loads(body)["files"]]
        self.send_reply(
            {"files": [{"path": path, "uploadMode": "regular", "shouldIgnore": False} for path in paths]}
        )

    def handle_commit(self, repo, name, path, body):
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                repo.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del repo.files[line["value"]["path"]]
        self.send_reply(
            {"commitOid": repo.commit, "commitUrl": f"{self.server.url}/{name}/commit/{repo.commit}"}
        )

    def handle_resolve(self, repo, name, path, body):
        if repo.gated:
            return self.send_reply({}, 401, {"X-Error-Code": "GatedRepo"})
        if path not in repo.files:
            return self.send_reply({}, 404, {"X-Error-Code": "EntryNotFound"})
        content = repo.files[path]
        self.send_reply(
            content, headers={"X-Repo-Commit": repo.commit, "ETag": hashlib.sha1(content).hexdigest()}
        )

    def send_reply(self, content, status=200, headers=None):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *_):
        pass
