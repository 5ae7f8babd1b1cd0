"""A small REST catalog on loopback. It keeps its tables in memory, and writes no metadata file."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from pyiceberg.catalog.rest import CreateTableRequest, RestCatalog
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import CommitTableRequest, StaticTable
from pyiceberg.table import metadata as stock_metadata

from floeberg._commit.metadata_file import dump, note_update
from floeberg._commit.updates import updated


class Tables:
    """Each method takes and gives the JSON of the protocol."""

    def __init__(self, warehouse):
        self.warehouse, self.metadata, self.lock = warehouse, {}, threading.Lock()

    def create(self, body):
        absent = {"location": None, "partition-spec": None, "write-order": None}
        request = CreateTableRequest.model_validate_json(json.dumps(absent | json.loads(body)))
        self.metadata[request.name] = stock_metadata.new_table_metadata(
            request.table_schema,
            request.partition_spec,
            request.write_order,
            f"{self.warehouse}/{request.name}",
            request.properties,
        )
        return self.load(request.name, "")

    def register(self, body):
        request = json.loads(body)
        self.metadata[request["name"]] = StaticTable.from_metadata(
            request["metadata-location"]
        ).metadata
        return self.load(request["name"], "")

    def load(self, name, query):
        metadata = self.metadata[name]
        if query == "snapshots=refs":
            heads = [metadata.snapshot_by_id(ref.snapshot_id) for ref in metadata.refs.values()]
            metadata = metadata.model_copy(update={"snapshots": heads})
        location = f"{metadata.location}/metadata/1.metadata.json"
        return f'{{"metadata-location": "{location}", "metadata": {dump(metadata)}}}'

    def commit(self, name, body):
        request = CommitTableRequest.model_validate_json(body)
        with self.lock:
            for requirement in request.requirements:
                requirement.validate(self.metadata[name])
            base = self.metadata[name]
            self.metadata[name] = updated(base, request.updates)
            note_update(self.metadata[name], base)
            return self.load(name, "")


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        url = urlsplit(self.path)
        if url.path.endswith("/config"):
            return self.answer(200, '{"defaults": {}, "overrides": {}}')
        return self.answer(200, self.server.tables.load(url.path.split("/")[-1], url.query))

    def do_POST(self):
        body, last = (
            self.rfile.read(int(self.headers["Content-Length"])).decode(),
            self.path.split("/")[-1],
        )
        tables = self.server.tables
        own = {"tables": tables.create, "register": tables.register}
        try:
            self.answer(200, own[last](body) if last in own else tables.commit(last, body))
        except CommitFailedException as error:
            self.answer(
                409, json.dumps({"error": {"message": str(error), "type": "", "code": 409}})
            )

    def answer(self, status, text):
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def server_of(tables):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.tables = tables
    return server


@contextmanager
def rest_catalog(tables, **properties):
    with server_of(tables) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield RestCatalog("rest", uri=f"http://127.0.0.1:{server.server_port}", **properties)
        server.shutdown()
