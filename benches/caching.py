"""Plans with the caches on. Polars reads its setting once, so it runs in its own process."""

import itertools
import multiprocessing
import os
from unittest import mock

from pyiceberg.expressions import And, GreaterThanOrEqual, LessThan

import floeberg
import shapes
from timing import Row, Side, compare, measure
from workloads import CACHES, HIGH, LOW, polars_side


def _sized(megabytes):
    return mock.patch.dict(os.environ, FLOEBERG_CACHE_MB=str(megabytes))


def _planning(table, prepare=tuple):
    steps = itertools.count()

    def run():
        return table.scan(
            And(GreaterThanOrEqual("id", LOW + next(steps)), LessThan("id", HIGH))
        ).plan_files()

    return Side("floeberg", run, len, prepare, routed=True)


def _polars(shape):
    del os.environ[CACHES[0]]
    return measure(polars_side(shapes.table(shape), True, None, itertools.count()))


def repeated(name, shape):
    with _sized(256):
        ours, our_answer = measure(_planning(shapes.table(shape)))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        theirs, their_answer = pool.apply(_polars, [shape])
    assert our_answer == their_answer
    target = {"streaming": 10, "tiny": 1}.get(name, 20)
    yield Row("a repeated selective plan", name, "Polars, with its cache", theirs, ours, target)


def cost_of_the_cache(name, shape):
    table = shapes.table(shape)

    def sized(megabytes, label, target=None, prepare=tuple):
        plan = _planning(table).run

        def run():
            with _sized(megabytes):
                return plan()

        return Side(label, run, len, prepare, target, routed=True)

    first = sized(256, "floeberg", prepare=lambda: floeberg.clear_cache() or ())
    yield from compare(
        "a first plan, which fills the cache", name, first, sized(0, "no cache", 0.9)
    )
    yield from compare(
        "a repeated plan, with a cache of 4 MB", name, sized(4, "floeberg"), sized(0, "no cache", 1)
    )
