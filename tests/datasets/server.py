"""A web server on loopback, from which a login node downloads."""

import re
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        server.ranges.append(self.headers["Range"])
        if isinstance(content := server.files.get(path, 404), int):
            return self.send_error(content)
        version = f'"{zlib.crc32(content)}"'
        asked = re.fullmatch(r"bytes=(\d+)-", self.headers["Range"] or "")
        first = int(asked[1]) if asked and server.resumes and self.headers["If-Range"] in (None, version) else 0
        self.send_response(206 if first else 200)
        self.send_header("ETag", version)
        self.send_header("Content-Length", str(len(content) - first))
        if first:
            self.send_header("Content-Range", f"bytes {first}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        return self.wfile.write(content[first : server.breaks.pop() if server.breaks else None])

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """`files` holds contents, or statuses. Each of `breaks` cuts one answer short at that offset."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.ranges, self.breaks, self.resumes = {}, [], [], True
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
