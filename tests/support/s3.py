"""moto's S3 server on loopback."""

import threading

import boto3
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from pyiceberg.catalog.sql import SqlCatalog
from werkzeug import Request, Response
from werkzeug.serving import make_server

KEYS = {"access-key-id": "test", "secret-access-key": "test", "region": "us-east-1"}


class Requests(list):
    """The method and path of each. A test may set `fault`, to answer one in moto's place."""

    fault = None


@pytest.fixture(scope="session")
def s3():
    """moto's server on loopback, and the requests that it has had."""
    moto, requests, lock = (
        DomainDispatcherApplication(create_backend_app),
        Requests(),
        threading.Lock(),
    )

    def application(environment, respond):
        with lock:
            requests.append((environment["REQUEST_METHOD"], environment["PATH_INFO"]))
            error = requests.fault and requests.fault()
        if not error:
            return moto(environment, respond)
        Request(environment).get_data()
        status, code = error
        answer = Response(f"<Error><Code>{code}</Code><Message>{code}</Message></Error>", status)
        return answer(environment, respond)

    server = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    boto3.client("s3", "us-east-1", endpoint_url=endpoint, **keys).create_bucket(Bucket="lake")
    yield endpoint, requests
    server.shutdown()


@pytest.fixture(params=["pyarrow.PyArrowFileIO", "fsspec.FsspecFileIO"])
def s3_catalog(request, s3, tmp_path, monkeypatch):
    # An older PyIceberg would ask AWS for the bucket's region.
    monkeypatch.setattr(
        "pyiceberg.io.pyarrow._cached_resolve_s3_region", lambda bucket: "us-east-1"
    )
    properties = {f"s3.{key}": value for key, value in {**KEYS, "endpoint": s3[0]}.items()}
    properties |= {
        "py-io-impl": f"pyiceberg.io.{request.param}",
        "warehouse": f"s3://lake/{tmp_path.name}",
    }
    catalog = SqlCatalog("s3", uri=f"sqlite:///{tmp_path}/c.db", **properties)
    catalog.create_namespace("db")
    yield catalog
    catalog.engine.dispose()
