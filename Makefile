# Every target sets up .venv/ first.
PYTHON ?= python$(shell cat .python-version)
CORES ?= all
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo test lint wheel

install: $(INSTALLED)

$(INSTALLED): .python-version pyproject.toml envs/constraints.txt
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint envs/constraints.txt --editable ".[dev]"
	touch $@

demo: $(INSTALLED)
	$(BIN)/snakemake results/bb1_bumphunt.pdf --cores $(CORES) --directory demo --configfile config/simulated.yaml
	@echo "The report, on simulated events, is demo/results/bb1_bumphunt.pdf"

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: $(INSTALLED)
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .
