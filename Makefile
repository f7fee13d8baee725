PYTHON ?= python3
BIN := .venv/bin
HAS_GPU := $(shell nvidia-smi --list-gpus 2>/dev/null | grep -c '^GPU')
DEMO_INSTALL := .venv/installed-$(if $(filter 0,$(HAS_GPU)),base,decider)
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --editable

.PHONY: install demo demo-audit test lint broker

install: .venv/installed

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) '.[all,dev]'
	touch $@

.venv/installed-base: pyproject.toml | $(BIN)/uv
	$(INSTALL) .
	touch $@

.venv/installed-decider: pyproject.toml | $(BIN)/uv
	$(INSTALL) '.[decider]'
	touch $@

demo: $(DEMO_INSTALL)
	mkdir -p out
	$(BIN)/tamis pages examples/crawl --model starter -o out/verdicts.jsonl --report out/report.html
	$(BIN)/python examples/show_verdicts.py out/verdicts.jsonl

demo-audit: $(DEMO_INSTALL)
	rm -rf out/audit && mkdir -p out/audit && cp -r examples/audit/rules out/audit/rules
	$(BIN)/tamis audit examples/audit/events.jsonl --token-budget 0 \
		--rules-dir out/audit/rules --db out/audit/review.db -o out/audit/audit.jsonl
	$(BIN)/tamis review serve --db out/audit/review.db --rules-dir out/audit/rules

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

broker: install
	$(BIN)/python -m tests.broker
