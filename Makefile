# Targets set up their own environment in .venv. To use one that you have: make test VENV=/path/to/it
VENV ?= .venv
PYTHON ?= python3
BIN := $(VENV)/bin
# The version that the project is tested with. Any that pyproject.toml allows will do.
TORCH ?= torch==2.13.0
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test test-integration test-gpu lint bench bench-check

demo: $(VENV)/.runtime
	@$(BIN)/matcher rank -m "I'd like to book a table for two tonight." -m "Sure, which city are you in?" \
		-m "San Jose, somewhere Italian please." -c "Your flight leaves at 6 pm." -c "Which city are you in?" \
		-c "I found a nice Italian restaurant in San Jose. What time would suit you?" -c "Have a great day!"
	@echo; mkdir -p build; rm -f build/helpdesk.db*
	@$(BIN)/matcher pool add build/helpdesk.db examples/helpdesk.csv
	@$(BIN)/matcher chat build/helpdesk.db < examples/conversation.txt
	@echo; echo "Try it yourself: $(BIN)/matcher chat build/helpdesk.db"

test: $(VENV)/.dev
	$(BIN)/pytest -m "not integration" -n 2 --dist loadfile -p no:benchmark

# It also needs chromium, nginx and micromamba on the PATH.
test-integration: $(VENV)/.integration
	$(BIN)/pytest -m integration

test-gpu: $(VENV)/.dev
	$(BIN)/pip install -q -e ".[tensorrt]"
	$(BIN)/pytest -m gpu

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.dev
	$(BIN)/pytest benchmarks --benchmark-columns=median,max,ops --benchmark-time-unit=ms $(ARGS)

bench-check: $(VENV)/.dev
	$(BIN)/python -m benchmarks.gate $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q "$(TORCH)"
	$(BIN)/pip install -q -e ".[dev]"
	@touch $@

$(VENV)/.integration: $(VENV)/.dev
	$(BIN)/pip install -q -e ".[dev,integration]"
	@touch $@
