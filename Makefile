# The system's own comes first if it can make a venv: it is built with optimizations, and pyenv's is not.
SYSTEM_PYTHON := $(shell /usr/bin/python3.11 -c 'import ensurepip, sys; print(sys.executable)' 2>/dev/null)
PYTHON ?= $(or $(SYSTEM_PYTHON),$(shell command -v python3.11 || command -v python3))
SHELL := bash
BIN := .venv/bin
# For `make images`: a prefix such as registry.example.com/ml/, and the tag that the settings default to.
REGISTRY ?=
TAG ?= 0.1.0
DOCKER ?= docker

.PHONY: setup demo down lint browser compiled test test-fast benchmark soak images test-images test-vllm

setup: .venv/installed

.venv/installed: requirements.txt pyproject.toml quantize_image/tryout_quantizer/kernels/compiled.c
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tryout needs Python 3.11. Name it with: make PYTHON=/path/to/python3.11")'
	@echo "Installing into .venv/, which takes a few minutes the first time"
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --requirement requirements.txt
	@# pip would compile on one core. As for pip, a library's file that does not compile is no failure.
	@$(BIN)/python -W ignore -m compileall -qq -j 0 -x '/tests/' .venv/lib || true
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --editable .
	@touch $@

demo: setup
	@$(BIN)/tryout demo

down: setup
	@$(BIN)/tryout down

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(NICE) $(BIN)/mypy
	$(BIN)/lint-imports

# The pages' tests need a Chromium: Debian's headless one, or else any on the PATH, or else Playwright's own.
browser: setup
	@command -v chromium-headless-shell >/dev/null \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qq --no-install-recommends chromium-headless-shell fonts-dejavu-core >/dev/null; } \
		|| command -v chromium >/dev/null \
		|| $(BIN)/playwright install chromium --only-shell

# Hundreds of the tests' processes import this code, and PYTHONDONTWRITEBYTECODE would have each compile it.
compiled: setup
	@$(BIN)/python -m compileall -q include/tryout quantize_image

# A stack mostly waits, so the parts run side by side. Three have a stack each, and take about as long.
PARTS := test-pipeline test-serving test-faults test-rest test-models test-unit test-postgresql
SERVING := $(patsubst %,tests/stack/test_%.py,arena demo measuring pages shared_adapters)
test-pipeline: TESTS := tests/stack $(addprefix --ignore=,$(SERVING))
test-serving: TESTS := $(SERVING)
test-faults: TESTS := tests/faults
MODELS := tests/pages tests/quantizer tests/runtime
test-models: TESTS := $(MODELS)
test-unit: TESTS := tests/unit -k "not postgresql"
test-postgresql: TESTS := tests/unit -k postgresql
test-rest: TESTS := $(addprefix --ignore=,tests/stack tests/faults tests/unit $(MODELS))
# An idle stack costs a tenth of a core, so the shorter parts with none give way.
lint test-models test-postgresql: NICE := nice -n 5
.PHONY: $(PARTS)

test: setup
	@$(MAKE) --no-print-directory --jobs --keep-going lint $(PARTS)

test-fast: setup
	$(BIN)/pytest -m "not slow"

benchmark: setup
	$(BIN)/python -m tests.benchmarks.pipeline

# Two cores carry two stacks, so these run two at a time.
SOAK := soak-grid soak-faults soak-journeys soak-stack soak-rest
soak-grid: TESTS := tests/soak/test_soak.py --capture=no
soak-faults: TESTS := tests/faults -m soak
soak-journeys: TESTS := tests/soak --ignore=tests/soak/test_soak.py --capture=no
soak-stack: TESTS := tests/stack -m soak
soak-rest: TESTS := tests/installing $(MODELS) -m soak
.PHONY: $(SOAK)

soak: setup
	@$(MAKE) --no-print-directory --jobs=2 --keep-going $(SOAK)
	$(BIN)/python -m tests.benchmarks.reconcile

test-serving test-models soak-rest: browser
$(PARTS) $(SOAK): compiled
	@set -o pipefail; $(NICE) $(BIN)/pytest $(TESTS) 2>&1 | while IFS= read -r line; do echo "$@ | $$line"; done

images:
	$(DOCKER) build --file quantize_image/Dockerfile --tag $(REGISTRY)tryout-quantizer:$(TAG) .
	$(DOCKER) build --file include/deploy/images/slim.Dockerfile --tag $(REGISTRY)tryout-slim:$(TAG) .
	$(DOCKER) build --file include/deploy/images/airflow.Dockerfile --tag $(REGISTRY)tryout-airflow:$(TAG) .

# buildah needs no daemon. debootstrap makes a stand-in for each base image that has not been pulled.
test-images: setup
	@[ "$$(id -u)" = 0 ] || { echo "make test-images needs root, for debootstrap and chroot." >&2; exit 1; }
	@{ command -v buildah && command -v debootstrap; } >/dev/null \
		|| { apt-get update -qq && apt-get install -qq --no-install-recommends buildah debootstrap >/dev/null; } \
		|| { echo "make test-images needs buildah and debootstrap. Install them, and run it again." >&2; exit 1; }
	$(BIN)/pytest tests/images

# The makers' vLLM has pins that differ from ours, so it gets an environment of its own. It needs no GPU.
.venv-vllm/installed: tests/vllm/requirements.txt
	@echo "Installing vLLM into .venv-vllm/, which takes 2 GB"
	@$(PYTHON) -m venv --clear .venv-vllm
	@.venv-vllm/bin/pip install --quiet --disable-pip-version-check --no-compile --no-deps --requirement $<
	@touch $@

test-vllm: setup .venv-vllm/installed
	$(BIN)/pytest tests/vllm

# Secrets for docker-compose.yaml. They are never made again, as the volumes depend on them.
.env:
	@umask 077 && $(PYTHON) include/deploy/compose/new_secrets.py > $@.draft && mv $@.draft $@
	@echo "Wrote $@. The login is admin, with its AIRFLOW_ADMIN_PASSWORD."
