PYTHON ?= python3
BIN := .venv/bin
DEMO := outputs/demo-$(shell date +%Y%m%d-%H%M%S)

.PHONY: help setup demo test lint bench

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "make %-6s %s\n", $$1, $$2}' Makefile

setup: .venv/installed ## Install into .venv, with every extra

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[all]'
	touch $@

demo: setup ## Train on generated shapes, evaluate and predict
	$(BIN)/python -m segment.train minutes=1 output=$(DEMO)/train
	$(BIN)/python -m segment.evaluate checkpoint=$(DEMO)/train output=$(DEMO)/evaluate
	$(BIN)/python -c "from segment.data.shapes import write_shapes; from pathlib import Path; write_shapes(Path('$(DEMO)/new'), images=8, seed=1)"
	$(BIN)/python -m segment.predict checkpoint=$(DEMO)/train input=$(DEMO)/new/images output=$(DEMO)/predict
	@echo "Pictures: $(DEMO)/predict/overlays and $(DEMO)/train/report.html"

test: setup ## Run the tests, offline
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: setup ## Run ruff and mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy segment

bench: setup ## Time training and prediction against plain PyTorch loops
	$(BIN)/python benchmarks/speed.py
