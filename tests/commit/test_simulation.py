"""Several writers on one table, interleaved by a seed. `SEEDS=5000` runs more of them."""

import os

import pytest

import floeberg
from support.simulation.writers import Simulation

pytestmark = pytest.mark.filterwarnings("ignore:Delete operation did not match")


@pytest.fixture(autouse=True)
def one_request_at_a_time(stock_pyiceberg, monkeypatch):
    """Then each writer's requests are made by its own thread, in an order that the seed fixes."""
    monkeypatch.setenv("PYICEBERG_MAX_WORKERS", "1")
    monkeypatch.setattr("floeberg._operations.neighbours._COMMIT_SECONDS", 0)
    monkeypatch.setattr("floeberg._operations.compact._COMMIT_SECONDS", 0)
    floeberg.install()


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "80"))))
def test_writers(tmp_path, seed):
    simulation = Simulation(tmp_path, seed)
    simulation.run()
    assert simulation.outcomes["done"]
