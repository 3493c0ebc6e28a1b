"""A loopback server that speaks the Hugging Face Hub's protocol for one data set."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

# The Hub sends it with no error code.
NO_PERMISSION = "Please enable access to public gated repositories in your fine-grained token settings"


class Hub(ThreadingHTTPServer):
    """`files` maps paths to bytes. With a `token`, it is gated, though anyone may list its files."""

    def __init__(self, repository, files, commit, token=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repository, self.files, self.commit, self.token = repository, files, commit, token
        self.requests = []
        self.downloads = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def environment(self, home):
        """A whole environment, so that a process that is given it has no other hub, token or cache."""
        return {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HOME": str(home),
            "HARNESSGRID_CACHE": str(home / "cache"),
        }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append(path)
        action, _, rest = path.partition(f"/datasets/{hub.repository}/")[2].partition("/")
        revision, _, name = rest.partition("/")
        if not action:
            self._reply(404, error="RepoNotFound")
        elif revision not in ("main", hub.commit):
            self._reply(404, error="RevisionNotFound")
        elif action == "revision":
            facts = {"id": hub.repository, "sha": hub.commit, "gated": "manual" if hub.token else False}
            self._reply(200, json.dumps(facts).encode())
        elif action == "tree":
            entries = [
                {"type": "file", "path": name, "size": len(content), "oid": _blob_id(content)}
                for name, content in hub.files.items()
            ]
            self._reply(200, json.dumps(entries).encode())
        elif hub.token and self.headers["Authorization"] == "Bearer hf_fine_grained":
            self._reply(403, message=NO_PERMISSION)
        elif hub.token and (given := self.headers["Authorization"]) != f"Bearer {hub.token}":
            self._reply(403 if given else 401, error="GatedRepo")
        elif name not in hub.files:
            self._reply(404, error="EntryNotFound")
        else:
            if self.command == "GET":
                hub.downloads.append(name)
            self._reply(200, hub.files[name])

    do_HEAD = do_GET

    def _reply(self, status, content=b"", error=None, message=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("X-Repo-Commit", self.server.commit)
        self.send_header("ETag", f'"{_blob_id(content)}"')
        if error:
            self.send_header("X-Error-Code", error)
        if message:
            self.send_header("X-Error-Message", message)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


def _blob_id(content):
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
