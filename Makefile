# Each target makes the virtual environment that it needs.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
TORCH := torch==2.13.0
# pip would compile on one core. Some packages hold files for another Python, which do not compile.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
# A third of all the source is never imported: the packages' own tests, and other models than GPT-2.
UNUSED := \Wtests\W|transformers\Wmodels\W(?!auto|gpt2|__init__)
COMPILE := $(BIN)/python -m compileall -qq -j0 -x '$(UNUSED)' $(VENV) || true
MARKS ?= not exhaustive
PYTEST_ARGS ?= -n auto --dist worksteal

.PHONY: demo test test-quick test-all docs lint frameworks test-versions

# The example crashes on purpose; the demo succeeds if gradsan explains it.
demo: $(VENV)/.installed
	$(BIN)/gradsan run examples/reused_buffer/broken.py; test $$? -eq 1

# Compiled first: the tests start hundreds of interpreters, which may not write bytecode.
test: $(VENV)/.tested
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest -m "$(MARKS)" $(PYTEST_ARGS)

test-quick:
	$(MAKE) test MARKS='not slow and $(MARKS)'

test-all:
	$(MAKE) test MARKS=

# Rewrites the parts of docs/ that are made from the rules' pages and the examples' output.
docs: $(VENV)/.tested
	UPDATE_DOCS=1 $(BIN)/python -m pytest tests/test_examples.py tests/rules/test_pages.py -k "docs_table or on_its_page"

lint: $(VENV)/.tested
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# With these installed, `make test` also runs the tests that need a framework.
frameworks: $(VENV)/.tested
	$(INSTALL) -r tests/cases/frameworks/requirements.txt
	$(COMPILE)

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) $(TORCH) numpy --editable .
	$(COMPILE)
	touch $@

$(VENV)/.tested: $(VENV)/.installed
	$(INSTALL) $(TORCH) --editable '.[test,lint,lsp]'
	$(COMPILE)
	touch $@

# The oldest and the newest torch, as conda-forge's CPU builds. This needs micromamba.
test-versions: test-python3.12-torch2.6 test-python3.13-torch2.14

test-python%: .venv-python%/.tested
	micromamba run --prefix $(CURDIR)/.venv-python$* python -m pytest $(PYTEST_ARGS)

.PRECIOUS: .venv-python%/.tested
.venv-python%/.tested: pyproject.toml
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --channel conda-forge pip \
		python=$(subst -torch, pytorch-cpu=,$*)
	$(@D)/bin/python -m pip install --quiet --editable '.[test,lsp]'
	touch $@
