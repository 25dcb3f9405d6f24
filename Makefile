# Targets set up their own environment in .venv. To use one that you have: make test VENV=/path/to/it
VENV ?= .venv
PYTHON ?= python3
BIN := $(VENV)/bin
# The version that the project is tested with. Any that pyproject.toml allows will do.
TORCH ?= torch==2.13.0
# Test processes. They share the tiny models, and each takes whole files.
JOBS ?= 2
# Most modules of the large libraries are never imported, so compiling them all would waste a minute or two.
INSTALL := $(BIN)/pip install -q --no-compile
PYTEST := $(BIN)/pytest -n $(JOBS) --dist loadfile --no-loadscope-reorder -p no:benchmark --durations 10
# Debian puts nginx and pgbouncer there.
export PATH := $(PATH):/usr/sbin
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo install test test-integration test-gpu gpu-report lint bench bench-check

demo: $(VENV)/.runtime
	@$(BIN)/matcher rank -m "I'd like to book a table for two tonight." -m "Sure, which city are you in?" \
		-m "San Jose, somewhere Italian please." -c "Your flight leaves at 6 pm." -c "Which city are you in?" \
		-c "I found a nice Italian restaurant in San Jose. What time would suit you?" -c "Have a great day!"
	@echo; mkdir -p build; rm -f build/helpdesk.db*
	@$(BIN)/matcher pool add build/helpdesk.db examples/helpdesk.csv
	@$(BIN)/matcher chat build/helpdesk.db < examples/conversation.txt
	@echo; echo "Try it yourself, in a browser: $(BIN)/matcher console"

install: $(VENV)/.integration

test: $(VENV)/.dev
	$(PYTEST) -m "not integration" $(ARGS)

# It also needs chromium, nginx, pgbouncer, curl, npm and micromamba on the PATH, and Vulkan's loader on Linux.
test-integration: $(VENV)/.integration
	MATCHER_REQUIRE_GPUS=$${MATCHER_REQUIRE_GPUS-webgpu} $(PYTEST) -m integration $(ARGS)

test-gpu: $(VENV)/.gpu
	$(BIN)/pytest -m gpu -rs $(ARGS)

gpu-report: $(VENV)/.gpu
	$(BIN)/python -m benchmarks.gpu_report $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.dev
	$(BIN)/pytest benchmarks --benchmark-columns=median,max,ops --benchmark-time-unit=ms $(ARGS)

bench-check: $(VENV)/.dev
	$(BIN)/python -m benchmarks.gate $(ARGS)
	$(BIN)/python -m benchmarks.gpu_counts
	$(BIN)/python -m benchmarks.gpu_counts --model smn-dynamic --requests 1
	$(BIN)/python -m benchmarks.gpu_counts --model dua --requests 1

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/pip
	$(INSTALL) -e .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(INSTALL) "$(TORCH)"
	$(INSTALL) -e ".[dev]"
	@touch $@

$(VENV)/.integration: $(VENV)/.dev
	$(INSTALL) -e ".[dev,integration]"
	@touch $@

# NVIDIA's libraries take gigabytes, so they come only with its driver.
$(VENV)/.gpu: $(VENV)/.dev
	$(INSTALL) -e ".[dev,webgpu]"
	if command -v nvidia-smi >/dev/null; then $(INSTALL) -e ".[tensorrt]"; fi
	@touch $@
