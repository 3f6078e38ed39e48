PYTHON ?= python3
BIN := .venv/bin
NPM_INSTALL := npm install --no-package-lock --no-audit --no-fund

.PHONY: demo test test-quick differential lint screenshots bench kill-trials test-tools system-tools

demo: .venv/.product
	$(BIN)/preflight demo

test: test-tools
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

# Needs only Python and Git. It leaves out the tests marked `real_parts` or `slow`.
test-quick: .venv/.dev
	$(BIN)/pytest --quick -n auto --dist worksteal --durations=5 --durations-min=2 $(ARGS)

differential: test-tools
	$(BIN)/python -m tests.differential $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

screenshots: .venv/.dev node_modules/.installed system-tools
	$(BIN)/python scripts/screenshots.py

bench: .venv/.dev node_modules/.installed
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks $(ARGS)

kill-trials: .venv/.dev
	$(BIN)/python scripts/kill_trials.py

.venv/.created:
	$(PYTHON) -m venv .venv
	touch $@

.venv/.product: .venv/.created pyproject.toml
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.created pyproject.toml
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

node_modules/.installed: package.json
	$(NPM_INSTALL)
	touch $@

# pip, npm and apt install side by side.
test-tools:
	@$(MAKE) --jobs=4 --no-print-directory .venv/.dev .venv/tools/.installed node_modules/.old/.installed system-tools

# These have an environment of their own, so that what they depend on can't hide a gap in the product's dependencies.
.venv/tools/.installed: .venv/.created pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile uv==0.13.15 poetry==2.5.3
	touch $@

# Yarn 1 and pnpm 10, whose commands have the newer ones' names.
node_modules/.old/.installed: node_modules/.installed
	$(NPM_INSTALL) --prefix $(@D) pnpm@10.34.10 yarn@1.22.22
	touch $@

system-tools:
	@scripts/system-tools
