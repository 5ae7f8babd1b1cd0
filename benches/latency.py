"""An object store that takes 20 ms to answer: a small S3 server on loopback."""

import json
import multiprocessing
import os
import re
import tempfile
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit
from urllib.request import urlopen
from xml.sax.saxutils import escape, unescape

from pyiceberg.io.pyarrow import PyArrowFileIO

import shapes
from timing import against_stock
from workloads import SELECTIVE, tasks_answer

LATENCY = 0.02


class _Handler(BaseHTTPRequestHandler):
    """Serves the generated files by their paths, as the bucket `disk`. Writes stay in memory."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def parse_request(self):
        self.started = time.perf_counter()
        return super().parse_request()

    def key(self):
        return unquote(urlsplit(self.path).path).removeprefix("/disk")

    def query(self):
        return dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))

    def do_GET(self):
        if self.path == "/requests":
            requests, self.server.requests = self.server.requests, []
            return self.send(200, json.dumps(requests).encode())
        if "list-type" in self.query():
            return self.list(self.query().get("prefix", ""))
        path = Path(self.key()).resolve()
        is_served = any(map(path.is_relative_to, [shapes.CACHE, tempfile.gettempdir()]))
        data = self.server.written.get(self.key())
        if data is None and not (is_served and path.is_file()):
            return self.answer(404, b"<Error><Code>NoSuchKey</Code></Error>")
        data = path.read_bytes() if data is None else data
        first, _, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
        body = data[int(first) : int(last or len(data)) + 1]
        extent = f"bytes {first}-{int(first) + len(body) - 1}/{len(data)}"
        status = 206 if "Range" in self.headers else 200
        return self.answer(status, body, ETag='"1"', **{"Content-Range": extent})

    do_HEAD = do_GET

    def list(self, prefix):
        """Flat and on one page, whatever is asked."""
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        items = (
            f"<Contents><Key>{escape(key[1:])}</Key><Size>{len(data)}</Size>"
            f"<LastModified>{now}</LastModified></Contents>"
            for key, data in sorted(self.server.written.copy().items())
            if key.startswith(f"/{prefix}")
        )
        self.answer(200, f"<ListBucketResult>{''.join(items)}</ListBucketResult>".encode())

    def do_PUT(self):
        parts = self.server.parts.setdefault(self.key(), {})
        parts[int(self.query().get("partNumber", 0))] = self.body()
        if "partNumber" not in self.query():
            self.complete()
        self.answer(200, ETag='"1"')

    def complete(self):
        parts = sorted(self.server.parts.pop(self.key(), {}).items())
        self.server.written[self.key()] = b"".join(data for _, data in parts)

    def do_POST(self):
        """A deletion of many keys, or the start or the end of an upload in parts."""
        body = self.body().decode()
        if "delete" in self.query():
            for key in re.findall("<Key>(.*?)</Key>", body):
                self.server.written.pop(f"/{unescape(key)}", None)
            return self.answer(200, b"<DeleteResult/>")
        if "uploadId" in self.query():
            self.complete()
        tag = f"{'Complete' if 'uploadId' in self.query() else 'Initiate'}MultipartUploadResult"
        return self.answer(200, f"<{tag}><UploadId>1</UploadId></{tag}>".encode())

    def do_DELETE(self):
        self.server.written.pop(self.key(), None)
        self.answer(204)

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def answer(self, status, body=b"", **headers):
        time.sleep(LATENCY)
        self.server.requests.append((self.started, time.perf_counter(), self.command, self.path))
        self.send(status, body, **headers)

    def send(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


def _serve(port):
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.written, server.parts, server.requests = {}, {}, []
        port.put(server.server_port)
        server.serve_forever()


class OnS3(PyArrowFileIO):
    def parse_location(self, location, *_):
        return "s3", "disk", f"disk{location}"


@contextmanager
def s3():
    """The properties of a `FileIO` for the server."""
    os.environ |= {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_REQUEST_CHECKSUM_CALCULATION": "when_required",
    }
    context = multiprocessing.get_context("spawn")
    server = context.Process(target=_serve, args=(port := context.Queue(),), daemon=True)
    server.start()
    try:
        keys = {"s3.access-key-id": "test", "s3.secret-access-key": "test"}
        yield {"s3.endpoint": f"http://127.0.0.1:{port.get()}", "s3.region": "us-east-1", **keys}
    finally:
        server.terminate()


def requests_since(properties):
    """The start, end, method and path of each request since the last call."""
    with urlopen(f"{properties['s3.endpoint']}/requests") as answer:
        return sorted(json.load(answer))


def round_trips(requests):
    """The longest chain of requests in which each starts after the one before has ended."""
    count, free_from = 0, float("-inf")
    for start, end, *_ in sorted(requests, key=lambda it: it[1]):
        if start >= free_from:
            count, free_from = count + 1, end
    return count


def plan_on_s3(name, shape):
    table = shapes.table(shape)
    with s3() as properties:
        table.io = OnS3(properties)
        work = "plan_files(), selective, S3 with 20 ms of latency"
        yield from against_stock(
            work, name, lambda: table.scan(SELECTIVE).plan_files(), tasks_answer, 1
        )
