PYTHON ?= python3
EXTRAS ?= test
# One stamp per set of extras, so that asking for more installs them.
STAMP := .venv/.installed-$(EXTRAS)

.PHONY: demo test lint setup

demo: setup
	.venv/bin/qlda train --game=lighthouse --workdir=runs/lighthouse --explain

test: setup
	.venv/bin/pytest -n auto --maxprocesses=4 --dist=worksteal

lint:
	$(MAKE) setup EXTRAS=lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

setup: $(STAMP)

$(STAMP): pyproject.toml requirements.txt
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable '.[$(EXTRAS)]'
	touch '$@'
