PYTHON ?= python3
DATA ?= data
BIN := .venv/bin
DEMO := --index indexes/demo

.PHONY: demo test gpu format docs

demo: .venv/ready
	$(BIN)/semsearch index examples/handbook $(DEMO)
	$(BIN)/semsearch query "Wie viele Urlaubstage habe ich?" -k 3 $(DEMO)

test: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

gpu: .venv/ready
	$(BIN)/pytest -m gpu
	$(BIN)/python -m benchmarks.gpu $(DATA)

format: .venv/ready
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

docs: .venv/ready
	$(BIN)/python docs/generate_commands.py > docs/commands.md

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]" $(PIP_ARGS)
	touch $@
