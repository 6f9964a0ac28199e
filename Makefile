# Each target sets up what it needs under .venv/, from nothing but Python 3.11 or later.
PYTHON ?= python3
UV := .venv/uv/bin/uv
DEV := .venv/dev/bin
EXTRAS := cli,dask,excel,langchain,mcp,openai-agents,parquet,pydantic-ai
RULES := */_retry.py,*/_tries.py,*/_blame.py,*/ledger.py,*/operation.py,*/call.py,*/paging.py,*/limits.py,*/requests.py,*/encoding.py

.PHONY: demo test lint docs browser test-core simulate bench

demo: .venv/demo/ready
	.venv/demo/bin/qoder-decisions demo

test: lint docs browser
	$(DEV)/pytest -q -n auto --maxprocesses 4 --dist worksteal --cov --cov-fail-under 95
	$(DEV)/coverage report --include '$(RULES)' --fail-under 100

lint: .venv/dev/ready
	$(DEV)/ruff check
	$(DEV)/ruff format --check
	$(DEV)/mypy
	$(DEV)/lint-imports

docs: .venv/dev/ready
	$(DEV)/mkdocs build --strict

browser: .venv/dev/ready
	command -v chromium || command -v google-chrome \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qq chromium > /dev/null; } \
		|| $(DEV)/playwright install chromium

# The core alone, on another PYTHON or with RESOLUTION=lowest-direct.
RESOLUTION ?= highest
test-core: $(UV)
	$(UV) venv -q --clear --python $(PYTHON) .venv/core
	$(UV) pip install --python .venv/core --resolution $(RESOLUTION) -e . -r pyproject.toml --group core-tests
	.venv/core/bin/pytest -q tests/core tests/bulk

simulate: .venv/demo/ready
	.venv/demo/bin/python -m tests.simulation 100000
	.venv/demo/bin/python -m tests.job_simulation 10000
	.venv/demo/bin/python -m tests.nights 400

bench: .venv/dev/ready
	$(DEV)/python -m benchmarks $(ARGS)

$(UV):
	$(PYTHON) -m venv .venv/uv
	.venv/uv/bin/pip install -q --disable-pip-version-check uv

.venv/demo/ready: pyproject.toml | $(UV)
	$(UV) venv -q --clear --python $(PYTHON) $(@D)
	$(UV) pip install -q --python $(@D) -e '.[cli,excel]'
	touch $@

.venv/dev/ready: pyproject.toml | $(UV)
	$(UV) venv -q --clear --python $(PYTHON) $(@D)
	$(UV) pip install -q --python $(@D) --compile-bytecode -e '.[$(EXTRAS)]' --group dev
	touch $@
