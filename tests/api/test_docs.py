"""Runs the manual's examples, each page's in order, on a small table."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pytest

from floeberg._bridge import properties
from support.tables import CAN_WRITE_V3

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if examples(page, language)]


@pytest.fixture
def table(catalog):
    catalog.create_namespace("shop")
    table = catalog.create_table("shop.sales", pa.schema({"id": pa.int64(), "region": pa.string()}))
    with table.update_spec() as spec:
        spec.add_identity("region")
    table.append(pa.table({"id": [1, 2, 3], "region": ["east", "east", "west"]}))
    return table


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_examples(page, table, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    codes = [it for it in examples(page, "python") if CAN_WRITE_V3 or "version(3)" not in it]
    exec("\n".join(codes), {"table": table})


@pytest.mark.skipif(os.name != "posix", reason="the examples are for a POSIX shell")
@pytest.mark.parametrize("page", pages_with("console"))
def test_command_examples(page, table, catalog, tmp_path):
    (tmp_path / ".pyiceberg.yaml").write_text(
        f"default-catalog: local\ncatalog:\n  local:\n    uri: {catalog.properties['uri']}\n"
    )
    environment = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYICEBERG_HOME": str(tmp_path),
        "METADATA_FILE": table.metadata_location,
        "MANIFEST_LIST": table.current_snapshot().manifest_list,
        "MANIFEST": table.current_snapshot().manifests(table.io)[0].manifest_path,
    }
    for command in re.findall(r"^\$ (.*)", "".join(examples(page, "console")), re.M):
        output = subprocess.check_output(command, shell=True, env=environment, cwd=tmp_path)
        assert output or (tmp_path / command.split()[-1]).exists()


def test_each_property_that_is_honoured_is_in_the_reference():
    names = [it.name for it in vars(properties).values() if isinstance(it, properties.Property)]
    text = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    assert len(names) > 30
    assert not [it for it in names if f"`{it}`" not in text and f"`{it}.NAME`" not in text]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_make_targets_exist(page):
    text = page.read_text(encoding="utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", text):
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(encoding="utf-8"), re.M)
        anchors = [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]
        assert anchor in ["", *anchors]
    for target in re.findall(r"(?:^|`)make ([a-z-]+)", text, re.M):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()
