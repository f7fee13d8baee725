PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo demo-audit test lint broker

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[dev]'
	touch $@

demo: install
	mkdir -p out
	$(BIN)/tamis pages examples/crawl --model starter -o out/verdicts.jsonl --report out/report.html

demo-audit: install
	rm -rf out/audit && mkdir -p out/audit && cp -r examples/audit/rules out/audit/rules
	$(BIN)/tamis audit examples/audit/events.jsonl --labels examples/audit/labels.jsonl \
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
