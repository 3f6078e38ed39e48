PYTHON ?= python3
BIN := .venv/bin
MAVEN_PLUGINS := /usr/share/maven-repo/org/apache/maven/plugins

.PHONY: demo test differential lint screenshots bench kill-trials test-tools system-tools

demo: .venv/.product
	$(BIN)/preflight demo

test: test-tools
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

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

test-tools: .venv/.dev .venv/tools/.installed node_modules/.installed node_modules/.old/.installed system-tools

# These have an environment of their own, so that what they depend on can't hide a gap in the product's dependencies.
.venv/tools/.installed: .venv/.product
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet uv==0.13.15 poetry==2.5.3
	touch $@

# Yarn 1, pnpm 10, and a Codex from before `codex sandbox` took its present form. Their commands have the newer ones' names.
node_modules/.old/.installed: node_modules/.installed
	npm install --no-package-lock --prefix $(@D) @openai/codex@0.125.0 pnpm@10.34.10 yarn@1.22.22
	touch $@

system-tools:
	@scripts/need chromium chromium chromium-browser google-chrome
	@scripts/need tmux tmux
	@scripts/need curl curl
	@scripts/need zsh zsh
	@scripts/need fish fish
	@scripts/need openssh-client ssh-agent
	@scripts/need postgresql /usr/lib/postgresql/*/bin/initdb
	@scripts/need direnv direnv
	@scripts/need bubblewrap bwrap
	@scripts/need socat socat
	@scripts/need ripgrep rg
	@scripts/need build-essential cc
	@scripts/need cargo cargo
	@scripts/need cmake cmake
	@scripts/need golang-go go
	@scripts/need gradle gradle
	@scripts/need maven mvn
	@scripts/need default-jdk-headless javac
	@scripts/need libmaven-compiler-plugin-java $(MAVEN_PLUGINS)/maven-compiler-plugin
	@scripts/need libmaven-resources-plugin-java $(MAVEN_PLUGINS)/maven-resources-plugin
	@scripts/need junit4 /usr/share/java/junit4.jar
	@scripts/need junit5 /usr/share/maven-repo/org/junit/junit-bom
