"""A loopback proxy that spoils some of a real S3 server's replies."""

import http.client
import itertools
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class FaultyProxy(ThreadingHTTPServer):
    """`fault(number, path)` names what to do to a request: drop, 503, cut, flip or nothing."""

    request_queue_size = 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.url = urlsplit(upstream), f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda number, path: None
        self.numbers, self.faults, self.body_bytes = itertools.count(), [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # clients hang up on purpose

    def spoil(self, *faults):
        """Two requests in five get one of `faults`, but never three in a row for one path."""
        lock, runs = threading.Lock(), {}

        def fault(number, path):
            with lock:
                runs[path] = runs.get(path, 0) + 1 if number % 5 < 2 else 0
                return faults[number % len(faults)] if 0 < runs[path] < 3 else None

        self.fault = fault


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        proxy = self.server
        if fault := proxy.fault(next(proxy.numbers), self.path):
            proxy.faults.append(fault)
        if fault == "drop":
            return
        if fault == "503":
            self.send_response(503)
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        upstream = http.client.HTTPConnection(proxy.upstream.hostname, proxy.upstream.port)
        upstream.request(self.command, self.path, headers=dict(self.headers))
        reply = upstream.getresponse()
        body = bytearray(reply.read())
        upstream.close()
        self.send_response_only(reply.status)
        headers = {k: v for k, v in reply.getheaders() if k.lower() != "transfer-encoding"}
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if fault == "flip" and len(body) > 20_000:
            body[len(body) // 2] ^= 1
        proxy.body_bytes.append(len(body))
        self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
