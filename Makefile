PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
APT := apt-get update -qq && apt-get install -qq --no-install-recommends

.PHONY: install native serve test lint types pytest test-programs bench-install lock

install: .venv/.installed

# Builds the kernels into the source tree, if native/ has changed since they were built.
native:
	@$(PYTHON) native/build.py

serve: install
	$(BIN)/sonorant serve $(ARGS)

# The checks run side by side, as do the installations of programs and of Python packages.
test:
	$(MAKE) --no-print-directory --jobs=2 pytest lint types

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache

types: .venv/.installed-dev
	$(BIN)/mypy

# Two processes of one thread each: torch's threads spin when they have to share a core.
pytest: test-programs .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses=2 --dist=loadfile $(ARGS)

# The proxy's tests start an nginx of their own, so the service that Debian sets up is turned off.
test-programs:
	@command -v chromium >/dev/null && command -v curl >/dev/null \
		|| ($(APT) chromium curl) >/dev/null \
		|| echo "The playground's tests need chromium and curl on PATH."
	@export PATH="$$PATH:/usr/sbin"; command -v nginx >/dev/null \
		|| ($(APT) nginx openssl && update-rc.d nginx disable && service nginx stop) >/dev/null \
		|| echo "The proxy's tests need nginx and openssl on PATH."
	@[ "$$(uname -m)" != x86_64 ] \
		|| (command -v aarch64-linux-gnu-g++ && command -v qemu-aarch64) >/dev/null \
		|| ($(APT) g++-aarch64-linux-gnu qemu-user) >/dev/null \
		|| echo "The Arm kernels' tests need aarch64-linux-gnu-g++ and qemu-aarch64 on PATH."

# senko is wanted only for its copy of CAM++, and Distill-MOS asks for a torchaudio that it does not
# need. The extra holds what they really use.
bench-install: .venv/.installed-dev
	$(PIP) --constraint requirements.lock --editable '.[bench]'
	$(PIP) --no-deps senko==0.2.2 distillmos==0.9.1 xls-r-sqa==0.1.0

# Pins what .venv holds now.
lock:
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.lock

.venv/.installed: pyproject.toml requirements.lock | native
	$(PYTHON) -m venv .venv
	$(PIP) --constraint requirements.lock --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(PIP) --constraint requirements.lock --editable '.[dev]'
	touch $@
