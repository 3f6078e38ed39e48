PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint screenshots bench kill-trials system-tools

demo: .venv/.product
	$(BIN)/preflight demo

test: .venv/.dev node_modules/.installed node_modules/.old/.installed system-tools
	$(BIN)/pytest -n auto $(ARGS)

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

.venv/.product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.product
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

node_modules/.installed: package.json
	npm install --no-package-lock
	touch $@

# A release from before `codex sandbox` took its present form. It is apart because its command has the same name.
node_modules/.old/.installed: node_modules/.installed
	npm install --no-package-lock --prefix $(@D) @openai/codex@0.125.0
	touch $@

system-tools:
	@scripts/need chromium chromium chromium-browser google-chrome
	@scripts/need tmux tmux
