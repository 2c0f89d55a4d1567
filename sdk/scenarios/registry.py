"""Installs rolecast as a user would, from an npm registry on loopback: `registry.py PACKAGES PROJECT`.

The registry has the tarballs in PACKAGES, and lists a package for each other platform, which npm must not fetch.
"""

import json
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

packages, project = map(Path, sys.argv[1:])
manifests, tarballs = {}, {}
for path in packages.glob("*.tgz"):
    with tarfile.open(path) as archive:
        manifest = json.load(archive.extractfile("package/package.json"))
    manifests[manifest["name"]] = manifest
    tarballs[f"{manifest['name']}.tgz"] = path.read_bytes()
for name, version in manifests["rolecast"]["optionalDependencies"].items():
    _, system, processor = name.split("-")
    manifests.setdefault(name, {"name": name, "version": version, "os": [system], "cpu": [processor]})
fetched = set()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        name = self.path[1:]
        if name in manifests:
            version = manifests[name]["version"]
            listed = {version: manifests[name] | {"dist": {"tarball": f"{url}/{name}.tgz"}}}
            body = json.dumps({"name": name, "dist-tags": {"latest": version}, "versions": listed}).encode()
        else:
            fetched.add(name)
            body = tarballs.get(name, b"")
        self.send_response(200 if body else 404)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
url = f"http://127.0.0.1:{server.server_port}"
threading.Thread(target=server.serve_forever, daemon=True).start()
options = ["--registry", url, "--noproxy", "127.0.0.1", "--cache", project / "cache", "--no-update-notifier"]
subprocess.run(["npm", "install", "rolecast", "--prefix", project, "--no-audit", "--silent", *options], check=True)
assert fetched == tarballs.keys(), fetched
