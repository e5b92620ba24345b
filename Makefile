# `make run` and `make test` set up .venv by themselves. Pass flags as in: make run ARGS=--data=DIR

NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11 python; do \
	$$p $(NEW_ENOUGH) 2>/dev/null && echo $$p && break; done)
VENV ?= .venv
ACCELERATOR ?= $(shell nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo cuda || echo cpu)
BIN := $(VENV)/bin

.PHONY: run test lint benchmark
.PRECIOUS: $(VENV)/installed-%

run: $(VENV)/installed-$(ACCELERATOR)
	@$(BIN)/python -m aai_jax.launch --config=configs/dp_vae.py $(ARGS)

test: lint
	$(BIN)/pytest --numprocesses=2 $(ARGS)

lint: $(VENV)/installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

benchmark: $(VENV)/installed-$(ACCELERATOR) $(VENV)/installed-benchmark
	@$(BIN)/python tools/benchmark.py $(ARGS)

$(BIN)/pip:
	$(if $(PYTHON),,$(error aai-jax needs Python 3.11 or newer. Name it with: make PYTHON=...))
	$(PYTHON) -m venv $(VENV)

# The stem is an extra of pyproject.toml, or cpu for none.
$(VENV)/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing aai-jax ($*) into $(VENV)." >&2
	@$(BIN)/python -m pip install --quiet --constraint constraints.txt \
		--editable '.$(if $(filter-out cpu,$*),[$*])' >&2
	@touch $@
