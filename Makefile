PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint broker

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --python $(BIN)/python --editable '.[dev]'
	touch $@

demo: install
	mkdir -p out
	$(BIN)/tamis pages examples/crawl --model starter -o out/verdicts.jsonl --report out/report.html

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

broker: install
	$(BIN)/python -m tests.broker
