# Each target builds the environment that it needs, in a folder named .venv or like it.
PYTHON ?= python3

.PHONY: demo docs fuzz gpu-check test test-oldest

demo: .venv-demo/installed
	.venv-demo/bin/gtta demo

# The manual, in build/site. Its search needs a server, such as `.venv-docs/bin/mkdocs serve`.
docs: .venv-docs/installed
	.venv-docs/bin/mkdocs build --strict

test: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	OMP_NUM_THREADS=1 .venv/bin/pytest -n auto --maxprocesses 4

# The CUDA tests, and our time over the bare model's. It installs and downloads nothing, so it needs
# the "dev" extra in .venv, or else in the Python at hand.
gpu-check: RUN = HF_HUB_OFFLINE=1 PYTHONPATH=src $(firstword $(wildcard .venv/bin/python) $(PYTHON))
gpu-check:
	$(RUN) -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'There is no GPU.')"
	$(RUN) -m pytest -m cuda tests/core/test_devices.py tests/vision/test_image_devices.py
	$(RUN) benchmarks/gpu.py

# Feeds broken files to our parsers, for so many seconds each. It keeps the inputs that fail.
FUZZ_SECONDS ?= 60
fuzz: .venv/installed
	OMP_NUM_THREADS=1 .venv/bin/python tests/fuzz.py --seconds $(FUZZ_SECONDS)

# On the oldest version of each dependency that pyproject.toml allows.
test-oldest: .venv-oldest/installed
	OMP_NUM_THREADS=1 .venv-oldest/bin/pytest -n auto --maxprocesses 4 -W default --ignore tests/test_benchmarks.py

.venv-oldest/installed: pyproject.toml
	$(PYTHON) -m venv .venv-oldest
	grep -oE '[a-z0-9-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > .venv-oldest/oldest.txt
	.venv-oldest/bin/pip install --quiet --constraint .venv-oldest/oldest.txt --editable ".[dev]"
	touch $@

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

.venv-docs/installed: pyproject.toml
	$(PYTHON) -m venv .venv-docs
	.venv-docs/bin/pip install --quiet --editable ".[docs]"
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable ".[dev]"
	touch $@
