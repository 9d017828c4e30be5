VERSION := $(shell cat .python-version)
BIN := .venv/bin
DEMO := outputs/demo-$(shell date +%Y%m%d-%H%M%S)

# Where to look for that Python. To name your own: make PYTHON=path
PYTHON = python$(VERSION) python3 \
	"$$(PYENV_VERSION=$(VERSION) pyenv which python)" "$$(uv python find --system $(VERSION))"

# $(call suitable,COMMANDS) is the real path of the first one that is our Python. Each is run,
# since a version manager's shim may exist and still fail. torchvision refuses 3.14.1.
PROBE := import ensurepip, os, sys, sysconfig; \
	sysconfig.get_python_version() + sys.abiflags == "$(VERSION)" \
	and sys.version_info[:3] != (3, 14, 1) and print(os.path.realpath(sys.executable))
suitable = $(shell for python in $(1); do "$$python" -c '$(PROBE)' | grep . && break; done 2>/dev/null)
FOUND = $(or $(call suitable,$(PYTHON)),$(error $(MISSING)))
MISSING := segment needs Python $(VERSION) with venv. Install the latest $(VERSION) from python.org \
	or with `uv python install $(VERSION)`, or name yours with `make PYTHON=path`

# A link to the system's python3 changes version with the system, and the packages stay behind.
STALE := $(if $(and $(wildcard .venv/lib/python$(VERSION)),$(call suitable,$(BIN)/python)),,stale)

.PHONY: help setup demo test lint bench stale

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "make %-6s %s\n", $$1, $$2}' Makefile

setup: .venv/installed ## Install into .venv, with every extra

.venv/installed: pyproject.toml $(STALE)
	$(if $(STALE),rm -rf .venv && "$(FOUND)" -m venv .venv,$(BIN)/python -m ensurepip)
	$(BIN)/python -m pip install --editable '.[all]'
	touch $@

demo: setup ## Train on generated shapes, evaluate and predict
	$(BIN)/python -m segment.train model=mobilenet_segnet minutes=1 output=$(DEMO)/train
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
