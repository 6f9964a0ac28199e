# Each target sets up what it needs under .venv/, from nothing but Python 3.11 or later.
SHELL := bash
.SHELLFLAGS := -o pipefail -c
PYTHON ?= python3
UV := .venv/uv/bin/uv
VENV ?= .venv
DEV := $(VENV)/dev/bin
# The versions that `demo` and `test` install, so that a new release elsewhere cannot break them.
export PINS ?= pins.txt
# The tests start Python many times. With no bytecode, each start would compile all it imports.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(UV) pip install -q --constraints $(PINS) --build-constraints $(PINS)
RESOLVE := $(UV) pip compile -q pyproject.toml --all-extras --group dev --upgrade \
	--universal --python-version 3.11 --no-header --no-annotate
EXTRAS := cli,dask,excel,langchain,mcp,openai-agents,parquet,pydantic-ai
PYTEST := pytest -q --cov --cov-report=
IN_PARALLEL := -n auto --maxprocesses 4 --dist worksteal
COVERED = COVERAGE_FILE=$(VENV)/coverage-$@
FILE_TESTS := tests/bulk tests/files tests/cli
CORE_TESTS := tests/core $(FILE_TESTS)
RULES := */_retry.py,*/_tries.py,*/_failures.py,*/cost.py,*/create.py,*/call.py,*/paging.py,*/limits.py,*/requests.py,*/encoding.py

.PHONY: demo test test-bare test-files test-frameworks test-newest pins lint docs browser test-core test-windows test-qoder-sdk simulate bench

demo: $(VENV)/demo/ready
	$(VENV)/demo/bin/qoder-decisions demo

# Two parts run at a time, since installing, linting and the frameworks' tests each use one core.
test: $(UV)
	$(MAKE) --no-print-directory -j2 test-frameworks test-files
	$(DEV)/coverage combine -q $(addprefix $(VENV)/coverage-,test-bare test-frameworks test-files)
	$(DEV)/coverage report --fail-under 95
	$(DEV)/coverage report --include '$(RULES)' --fail-under 100

# The core imports and passes its tests with no extra installed.
test-bare: $(VENV)/bare/ready
	$(VENV)/bare/bin/python -c 'import qoder_decisions.bulk, qoder_decisions.integrations, qoder_decisions.testing'
	$(COVERED) $(VENV)/bare/bin/$(PYTEST) $(IN_PARALLEL) tests/core

test-files: test-bare $(VENV)/dev/ready
	$(COVERED) $(DEV)/$(PYTEST) $(IN_PARALLEL) $(FILE_TESTS)

# All other tests. They have one process, since each more would import every framework again.
test-frameworks: lint docs browser
	$(COVERED) $(DEV)/$(PYTEST) $(addprefix --ignore=,$(CORE_TESTS))

# The same as `test`, with the newest version of everything. If it passes, run `make pins`.
test-newest: $(UV)
	$(RESOLVE) -o .venv/newest.txt
	$(MAKE) test VENV=.venv/newest PINS=.venv/newest.txt

pins: $(UV)
	$(RESOLVE) -o $(PINS)

lint: $(VENV)/dev/ready
	$(DEV)/ruff check
	$(DEV)/ruff format --check
	$(DEV)/mypy
	$(DEV)/lint-imports

docs: $(VENV)/dev/ready
	$(DEV)/mkdocs build --strict

browser: $(VENV)/dev/ready
	command -v chromium || command -v google-chrome \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qq chromium > /dev/null; } \
		|| $(DEV)/playwright install chromium

# The core, files and commands, on another PYTHON or with RESOLUTION=lowest-direct.
RESOLUTION ?= highest
FILE_EXTRAS := --extra cli --extra excel --extra parquet
test-core: $(UV)
	$(UV) venv -q --clear --python $(PYTHON) .venv/core
	$(UV) pip install --python .venv/core --resolution $(RESOLUTION) -e . -r pyproject.toml $(FILE_EXTRAS) --group core-tests
	.venv/core/bin/pytest -q -n auto $(CORE_TESTS)

# The same on Windows CPython. It needs Wine, micromamba and binutils-mingw-w64-x86-64.
WIN := $(CURDIR)/.venv/win
WINE := WINEPREFIX=$(WIN)-prefix WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=;winedbg.exe=d' LANG=C.UTF-8 wine
test-windows: .venv/win/ready
	$(WINE) $(WIN)/python.exe -m pytest -q -n auto $(or $(ARGS),$(CORE_TESTS)) </dev/null 2>&1 | cat

.venv/win/ready: pyproject.toml | $(UV)
	rm -rf $(WIN)
	micromamba create -qy -p $(WIN) --platform win-64 --override-channels -c conda-forge python=3.11
	$(UV) pip install -q --python-platform windows --python-version 3.11 --target $(WIN)/Lib/site-packages \
		-r pyproject.toml $(FILE_EXTRAS) --group core-tests
	printf 'Z:%s\n' '$(CURDIR)' > $(WIN)/Lib/site-packages/project.pth
	# Wine 8 lacks one DLL that some wheels import. This forwards its one function.
	printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' > $(WIN)/b.def
	x86_64-w64-mingw32-as -o $(WIN)/b.o /dev/null
	x86_64-w64-mingw32-ld --shared -e 0 -o $(WIN)/bcryptprimitives.dll $(WIN)/b.o $(WIN)/b.def
	$(WINE) winecfg -v win10
	touch $@

# The hooks, through the vendor's agent SDK. It cannot share an environment with the extra `mcp`.
test-qoder-sdk: $(UV)
	$(UV) venv -q --clear --python $(PYTHON) .venv/qoder-sdk
	$(UV) pip install -q --python .venv/qoder-sdk -e . --group core-tests qoder-agent-sdk
	AGENT_SDK=qoder_agent_sdk .venv/qoder-sdk/bin/pytest -q tests/integrations/test_agent_sdk.py \
		-W "ignore:Unclosed <MemoryObject:ResourceWarning"  # That SDK leaves its own streams open.

simulate: $(VENV)/demo/ready
	$(VENV)/demo/bin/python -m tests.simulation 100000
	$(VENV)/demo/bin/python -m tests.job_simulation 10000
	$(VENV)/demo/bin/python -m tests.lives 2000
	$(VENV)/demo/bin/python -m tests.fleets 10000 10400
	$(VENV)/demo/bin/python -m tests.nights 400

bench: $(VENV)/dev/ready
	$(DEV)/python -m benchmarks $(ARGS)

$(UV):
	$(PYTHON) -m venv .venv/uv
	.venv/uv/bin/pip install -q --disable-pip-version-check -c $(PINS) uv

$(VENV)/demo/ready: pyproject.toml $(PINS) | $(UV)
	$(UV) venv -q --clear --python $(PYTHON) $(@D)
	$(INSTALL) --python $(@D) -e '.[cli,excel]'
	touch $@

$(VENV)/bare/ready: pyproject.toml $(PINS) | $(UV)
	$(UV) venv -q --clear --python $(PYTHON) $(@D)
	$(INSTALL) --python $(@D) -e . --group core-tests pytest-cov
	touch $@

$(VENV)/dev/ready: pyproject.toml $(PINS) | $(UV)
	$(UV) venv -q --clear --python $(PYTHON) $(@D)
	$(INSTALL) --python $(@D) -e '.[$(EXTRAS)]' --group dev
	touch $@
