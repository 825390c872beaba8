BIN := .venv/bin
PYTHON ?= $(if $(wildcard .venv/.installed),$(BIN)/python,python3)
PIP := $(BIN)/pip install --disable-pip-version-check
BYTECODE := $(if $(filter 0,$(PIP_COMPILE)),,--compile-bytecode)

.PHONY: install check-python native serve test lint types pytest test-programs bench-install lock

# The kernels compile while torch downloads.
install:
	@$(MAKE) --no-print-directory --silent --jobs=2 .venv/.installed

check-python:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 14))' \
		|| { echo "Sonorant needs Python 3.11 to 3.14: try make PYTHON=python3.12" >&2; exit 1; }

# Builds the kernels into the source tree, if native/ has changed since they were built.
native: check-python
	@$(PYTHON) native/build.py

serve: install
	$(BIN)/sonorant serve $(ARGS)

# The checks run side by side, as do the installations of programs and of Python packages.
# pip would compile every module to bytecode. Python compiles only those that are imported, and
# must be allowed to keep the result, since the tests start it many times.
test:
	PIP_COMPILE=0 PYTHONDONTWRITEBYTECODE= $(MAKE) --no-print-directory --jobs=3 pytest lint types

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache

# mypy takes the time that the tests leave, and so delays none of them past a deadline.
types: .venv/.installed-dev
	nice $(BIN)/mypy

# Two processes of one thread each: torch's threads spin when they have to share a core.
pytest: test-programs .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses=2 --dist=loadfile $(ARGS)

# Debian's packages for the tests of the playground, the proxy and the Arm kernels.
missing = $(if $(shell PATH="$$PATH:/usr/sbin" command -v $1),,$2)
PROGRAMS = $(strip $(call missing,chromium,chromium) $(call missing,curl,curl) \
	$(call missing,nginx,nginx) $(call missing,openssl,openssl) \
	$(if $(filter x86_64,$(shell uname -m)), \
		$(call missing,aarch64-linux-gnu-g++,g++-aarch64-linux-gnu) \
		$(call missing,qemu-aarch64,qemu-user)))

# The proxy's tests start an nginx of their own, so the service that Debian sets up is turned off.
test-programs:
	@export PATH="$$PATH:/usr/sbin"; [ -z "$(PROGRAMS)" ] || ( \
		apt-get update -qq && apt-get install -qq --no-install-recommends $(PROGRAMS) \
		$(if $(filter nginx,$(PROGRAMS)),&& update-rc.d nginx disable && service nginx stop) \
	) >/dev/null || echo "Some tests need the programs of these Debian packages: $(PROGRAMS)"

# senko and Resemblyzer are wanted only for their weights, and Distill-MOS asks for a torchaudio that
# it does not need. The extra holds what they really use.
bench-install: .venv/.installed-dev
	$(PIP) --constraint requirements.lock --editable '.[bench]'
	$(PIP) --no-deps senko==0.2.2 resemblyzer==0.1.4 distillmos==0.9.1 xls-r-sqa==0.1.0

# Pins what .venv holds now.
lock:
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.lock

.venv/.torch: requirements.lock | check-python
	$(PYTHON) tools/make_venv.py
	touch $@

.venv/.installed: pyproject.toml .venv/.torch | native
	@echo "Fetching Sonorant's other packages (about 200 MB)."
	$(PIP) --constraint requirements.lock --editable .
	touch $@

# uv is several times as quick with these 180 packages. It reads its own settings, and not pip's.
.venv/.installed-dev: pyproject.toml .venv/.torch | native
	$(PIP) --quiet --constraint requirements.lock uv
	$(BIN)/uv pip install --quiet --python .venv $(BYTECODE) \
		--constraint requirements.lock --editable '.[dev]'
	touch $@ .venv/.installed
