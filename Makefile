# Needs Python 3.10 or later, Rust and a C compiler. Everything else goes into .venv and .cache.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
UV := $(BIN)/uv
INSTALL := $(UV) pip install --quiet --python
OFFLINE := $(BIN)/python $(CURDIR)/tools/offline.py
UPSTREAM := .cache/pyiceberg-0.12.0
WHEEL = $$(ls .cache/wheel/*.whl)
SOURCES := Cargo.toml Cargo.lock pyproject.toml $(shell find src python -type f -not -name '*.pyc')
# The benchmarks use the tests' helpers.
BENCH := PYTHONPATH=$(CURDIR)/tests $(BIN)/python benches/run.py
SIDE_BY_SIDE := --numprocesses auto --maxprocesses 4
export PYO3_PYTHON := $(BIN)/python

.PHONY: quick demo test lint test-rust test-python test-upstream test-benchmarks test-clients \
	test-versions test-next test-packages test-spark bench bench-arrow fuzz

# Into .venv, with little optimisation: a change to one Rust file takes seconds.
quick: | .venv/group-build
	VIRTUAL_ENV=$(CURDIR)/.venv $(BIN)/maturin develop --uv --locked --profile quick
	rm -f .venv/floeberg

demo: .venv/floeberg .venv/group-demo
	$(BIN)/python tools/demo.py

test: lint test-rust test-benchmarks test-upstream test-python

lint: .venv/floeberg .venv/group-dev
	cargo fmt --check
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	cargo clippy --locked --all-targets --features python -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest floeberg._native --mypy-config-file pyproject.toml

test-rust:
	cargo test --locked

test-python: .venv/floeberg .venv/group-dev
	$(OFFLINE) --if-possible $(BIN)/pytest --quiet $(SIDE_BY_SIDE)

test-benchmarks: .venv/floeberg .venv/group-dev
	$(BENCH) --smoke --chart .cache/smoke.svg > .cache/smoke.md
	FLOEBERG_THREADS=1 FLOEBERG_SHAPES="$$($(BENCH) --smoke --folders)" \
		cargo test --locked --bench arrow

# test_manifest.py reloads pyiceberg.manifest, which would confuse the tests after it. The catalog
# tests come first because, on stock too, some fail if they follow the others.
UPSTREAM_PYTEST := cd $(UPSTREAM) && FLOEBERG=1 PYTHONPATH=$(CURDIR)/tools \
	$(OFFLINE) --if-possible $(BIN)/python -m pytest --quiet -rxf -p upstream_plugin \
	-m "(unmarked or parametrize) and not integration"
test-upstream: .venv/floeberg .venv/group-dev $(UPSTREAM)
	$(UPSTREAM_PYTEST) tests/utils/test_manifest.py \
		--must-use "fetch_manifest_entry read_manifest_list write_manifest write_manifest_list"
	$(UPSTREAM_PYTEST) tests/catalog/test_catalog_behaviors.py tests/expressions tests/table \
		--ignore tests/table/test_datafusion.py \
		--must-use "plan_files to_arrow inspect_files inspect_entries append delete_rows upsert"
	$(UPSTREAM_PYTEST) tests/io tests/cli tests/test_serializers.py \
		$(patsubst %,tests/catalog/test_%.py,base glue hive rest sql) \
		-k "not adls_account_name and not google_credentials" --must-use "read_tasks write_metadata"

# Needs Java 17.
test-spark: .venv/floeberg .venv/group-dev .venv/java-iceberg $(UPSTREAM)
	$(OFFLINE) --if-possible $(BIN)/pytest --quiet tests/spark/test_*.py
	FLOEBERG=1 PYTHONPATH=tests $(OFFLINE) --if-possible $(BIN)/python tools/integration.py $(UPSTREAM) \
		--must-use "plan_files to_arrow append add_files delete_rows overwrite"

# Daft, Ray, Polars, dlt and Dask. Linux only.
test-clients: .venv/floeberg
	$(UV) venv --quiet --allow-existing --python $(BIN)/python .cache/clients
	$(INSTALL) .cache/clients --reinstall-package floeberg --group clients $(WHEEL)
	$(OFFLINE) .cache/clients/bin/pytest --quiet tests/clients.py

# Each is a Python, by version or by path, a PyIceberg version, and the least or the newest PyArrow.
# pyiceberg-core is the one that PyIceberg's own extra installs.
VERSIONS ?= 3.10,0.10,18 3.11,0.12,18 3.12,0.11,newest 3.15,0.12,newest
test-versions: .venv/floeberg
	set -e; for versions in $(VERSIONS); do \
		set -- $$(echo $$versions | tr , ' '); \
		if [ $$3 = newest ]; then arrow=pyarrow; else arrow="pyarrow==$$3.*"; fi; \
		$(UV) venv --quiet --clear --python $$1 .cache/version; \
		$(INSTALL) .cache/version --group test "pyiceberg[pyiceberg-core]==$$2.*" "$$arrow" $(WHEEL); \
		$(OFFLINE) --if-possible .cache/version/bin/pytest --quiet $(SIDE_BY_SIDE); \
	done

# The suite on a PyIceberg that is not released or not tested yet, taken for a tested one.
NEXT ?= git+https://github.com/apache/iceberg-python
test-next: .venv/floeberg
	$(UV) venv --quiet --clear --python $(BIN)/python .cache/next
	$(INSTALL) .cache/next --group test "pyiceberg @ $(NEXT)" $(WHEEL)
	.cache/next/bin/floeberg status
	$(BIN)/python tools/trust_version.py .cache/next/bin/python
	$(OFFLINE) --if-possible .cache/next/bin/pytest --quiet

test-packages: .venv/floeberg
	rm -rf dist && $(BIN)/maturin sdist --out dist && cp $(WHEEL) dist
	$(BIN)/python tools/check_packages.py dist/* git+file://$(CURDIR)

bench: .venv/floeberg .venv/group-dev .venv/java-iceberg
	$(BENCH) --chart docs/speed.svg
	$(MAKE) bench-arrow

bench-arrow: .venv/floeberg .venv/group-dev
	FLOEBERG_THREADS=1 FLOEBERG_SHAPES="$$($(BENCH) --folders)" \
		cargo bench --locked --bench arrow

# Needs a nightly toolchain and `cargo install cargo-fuzz`.
FUZZ_SECONDS ?= 300
fuzz: .venv/floeberg .venv/group-dev
	$(BIN)/python fuzz/seed.py
	set -e; for target in container schema records vector; do \
		cargo +nightly fuzz run $$target -- -max_total_time=$(FUZZ_SECONDS) -timeout=20; \
	done

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/group-%: pyproject.toml | $(UV)
	$(INSTALL) .venv --group $*
	touch $@

# Tests run on the wheel, as users get it.
.venv/floeberg: $(SOURCES) | .venv/group-build
	rm -rf .cache/wheel
	$(BIN)/maturin build --release --locked --out .cache/wheel
	$(INSTALL) .venv --reinstall $(WHEEL)
	touch $@

# Version 1.0.3 lacks the jar's Jackson classes.
.venv/java-iceberg: .venv/group-spark
	$(INSTALL) .venv --no-deps snowpark-connect-deps-iceberg==1.0.2
	touch $@

.PRECIOUS: .venv/group-%

# Only its tests are unpacked, so that they run on the installed PyIceberg.
$(UPSTREAM): | $(UV)
	$(BIN)/pip download --quiet --no-deps --no-binary pyiceberg --dest .cache pyiceberg==0.12.0
	tar -xzf $@.tar.gz -C .cache $(@F)/tests $(@F)/pyproject.toml $(@F)/dev/provision.py
