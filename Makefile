VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
# The test environment is installed without bytecode, so with this variable set every process would recompile PyTorch.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint proto

run: .venv/.product
	$(BIN)/freshrl run bowling --teacher scripted

test: .venv/.dev
	$(BIN)/python scripts/local_servers.py fetch
	$(BIN)/pytest --numprocesses 2 --dist worksteal --durations 25

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

proto: .venv/.dev
	$(BIN)/python scripts/generate_proto.py

$(BIN)/pip:
	@$(PYTHON) --version | grep -qF ' $(VERSION).' || { echo "freshrl needs Python $(VERSION): install it, or set PYTHON to its path"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/pip
ifeq ($(shell uname)$(shell command -v nvidia-smi),Linux) # without a GPU, PyPI's CUDA build wastes gigabytes
	$(BIN)/pip install --quiet --constraint constraints.txt --index-url https://download.pytorch.org/whl/cpu \
		--retries 1 --timeout 15 --no-deps torch || echo "PyTorch's CPU build is unavailable; installing PyPI's"
endif
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.product
