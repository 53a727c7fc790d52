PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
READY := .venv/.ready
# glibc otherwise hands back each large tensor's memory, and asks for it again.
KEEP_MEMORY := MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=1073741824 MALLOC_TOP_PAD_=67108864

.PHONY: demo test lint

demo: $(READY)
	$(BIN)/kgcausal demo

test: $(READY)
	$(BIN)/python -m compileall -q kgcausal  # many tests start a process
	OMP_NUM_THREADS=1 $(KEEP_MEMORY) $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy kgcausal
	$(BIN)/lint-imports --no-cache

$(READY): pyproject.toml .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
