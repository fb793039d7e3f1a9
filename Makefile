# Every target sets up what it needs. Only some Python 3 must be there (and micromamba, for interop).
# `make PYTHON=...` names the one for .venv. Otherwise a Python 3.11 to 3.13 is found or fetched.
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses auto --dist worksteal

.PHONY: run test e2e check interop interop-latest benchmark benchmark-agents benchmark-channels benchmark-client benchmark-git benchmark-huddles benchmark-idle-agents benchmark-people benchmark-postgres benchmark-routing benchmark-sandbox benchmark-sync benchmark-tasks benchmark-watcher benchmark-workflows soak keys screenshots

run: .venv/installed
	@$(BIN)/buzz-tui $(ARGS)

test: .venv/installed-dev
	$(PYTEST) -m 'not e2e and not interop' $(ARGS)

e2e: .venv/installed-dev
	$(PYTEST) -m 'e2e and not interop' $(ARGS)

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

interop: .venv/installed-dev .peers/installed .peers/speech-models
	$(BIN)/pytest --numprocesses auto -m interop $(ARGS)

interop-latest: .venv/installed-dev .peers/installed
	sh scripts/install-runtimes.sh .peers/latest latest
	RUNTIME_PEERS=$(CURDIR)/.peers/latest $(BIN)/pytest --numprocesses auto -m interop tests/interop/runtimes $(ARGS)

benchmark: .venv/installed-dev .peers/installed
	$(BIN)/python -m tests.benchmarks.relay $(ARGS)

benchmark-agents: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.harness $(ARGS)

benchmark-channels: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.channels $(ARGS)

benchmark-client: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.client $(ARGS)

benchmark-git: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.git

benchmark-huddles: .venv/installed-dev .peers/speech-models
	$(BIN)/python -m tests.benchmarks.huddles $(ARGS)

benchmark-idle-agents: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.idle_agents $(ARGS)

benchmark-people: .venv/installed-dev .peers/installed
	$(BIN)/python -m tests.benchmarks.people $(ARGS)

benchmark-postgres: .venv/installed-dev .peers/installed
	$(BIN)/python -m tests.benchmarks.postgres

benchmark-routing: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.routing

benchmark-sandbox: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.sandbox

benchmark-sync: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.sync $(ARGS)

benchmark-tasks: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.tasks $(ARGS)

benchmark-watcher: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.watcher

benchmark-workflows: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.workflows

soak: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.soak $(ARGS)

keys: .venv/installed
	$(BIN)/python -m scripts.keys

screenshots: .venv/installed-dev
	$(BIN)/python -m scripts.screenshots
	$(BIN)/python -m scripts.recording

.venv/installed: pyproject.toml constraints.txt
	@echo "Setting up .venv; this happens once."
	@sh scripts/make-venv.sh .venv 3.11 "$(PYTHON)"
	@$(PIP) --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	@$(PIP) --editable '.[dev]'
	@touch $@

.peers/installed: scripts/install-peers.sh scripts/install-runtimes.sh
	sh scripts/install-peers.sh
	@touch $@

.peers/speech-models: buzz_core/huddle/models.py | .venv/installed-dev
	$(BIN)/buzz huddles install --models $@
	@touch $@
