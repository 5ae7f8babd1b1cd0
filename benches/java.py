"""Java Iceberg as a peer: the best of several runs in one warm JVM."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import timing
from support.java import class_path

RUNS = 6


def best_run(action, table):
    """The seconds and the result. Each run gets a table of its own that begins as this one."""
    command = ["java", "-Xmx6g", "-cp", class_path(), Path(__file__).with_name("Peer.java")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    runs = []
    with subprocess.Popen(command, text=True, **pipes) as java:
        for _ in range(RUNS):
            folder = Path(tempfile.mkdtemp())
            (folder / "metadata").mkdir()
            metadata = table.metadata.model_copy(update={"location": str(folder)})
            (folder / "metadata/v1.metadata.json").write_text(metadata.model_dump_json())
            (folder / "metadata/version-hint.text").write_text("1")
            print(action, folder, file=java.stdin, flush=True)
            nanoseconds, result = java.stdout.readline().split()
            runs.append((int(nanoseconds) / 1e9, int(result)))
            shutil.rmtree(folder)
    return min(runs)


def against_java(work, shape, action, table, ours, target):
    times, answer = timing.measure(ours)
    if timing.SECONDS:  # A smoke test needs no Java.
        seconds, theirs = best_run(action, table)
        if theirs != answer:
            raise AssertionError(f"{work} on {shape}: Java gives {theirs}, floeberg {answer}")
        yield timing.Row(work, shape, "Java", (seconds,), times, target)
