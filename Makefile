# Each target sets up what it needs, in .venv and .tools.
PYTHON ?= python3
BIN := .venv/bin
# pip compiles what it installs, but not an editable project. Where Python may not write bytecode, each start would.
COMPILE := $(BIN)/python -m compileall -q controller pkg

.PHONY: demo test e2e dist image wheels lint format dev upgrade bench soak fuzz mutants guarantees generate docs examples

.venv/plan: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[plan]'
	$(COMPILE)
	touch $@

.venv/dev: .venv/plan requirements-dev.txt
	$(BIN)/pip install --quiet --editable '.[dev]' --constraint requirements-dev.txt
	touch $@

.venv/fuzz: .venv/dev
	$(BIN)/pip install --quiet --editable '.[fuzz]' --constraint requirements-dev.txt
	touch $@

.venv/mutants: .venv/dev
	$(BIN)/pip install --quiet --editable '.[mutants]' --constraint requirements-dev.txt
	touch $@

demo: .venv/plan
	$(BIN)/lbc plan -f config/samples/

test: .venv/dev
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

e2e: .venv/dev
	$(BIN)/pytest e2e $(ARGS)

upgrade: .venv/dev
	$(BIN)/python -m tests.release.upgrade $(or $(FROM),$(error set FROM to the last release's commit))

DIST ?= dist
dist: .venv/dev
	$(BIN)/python -m config.package $(DIST)

# Nodes may have either architecture, whatever the machine that builds has.
image:
	docker buildx build --platform linux/amd64,linux/arm64 --push --tag $(or $(IMAGE),$(error set IMAGE=REPOSITORY:TAG)) .

# The image compiles nothing, so each pin needs a wheel for both.
wheels: .venv/plan
	for machine in x86_64 aarch64; do \
	  $(BIN)/pip download --quiet --no-deps --only-binary=:all: --python-version 3.13 --dest .tools/wheels \
	    $$(for glibc in 2014 _2_26 _2_27 _2_28 _2_34; do echo --platform manylinux$${glibc}_$$machine; done) \
	    --requirement requirements.txt || exit; \
	done

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

generate: .venv/dev
	$(BIN)/python -m config.generate
	$(BIN)/python -m docs.generate

docs: .venv/dev
	$(BIN)/mkdocs build

examples: .venv/dev
	REWRITE_DOCS=1 $(BIN)/pytest tests/docs/test_examples.py -k real_output

dev: .venv/dev
	$(BIN)/python -m tests.harness.dev

bench: .venv/dev
	$(COMPILE)
	$(BIN)/python -m benchmarks.bench $(ARGS)

soak: .venv/dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

PARSERS ?= annotations flags manifests protobuf
SECONDS ?= 600
fuzz: .venv/fuzz
	for parser in $(PARSERS); do $(BIN)/python -m tests.fuzz.run $$parser $(SECONDS) || exit; done

mutants: .venv/mutants
	for area in $(or $(AREAS),$$(sed -n 's/^\[\([a-z-]*\)\]$$/\1/p' tests/mutation/areas.toml)); do \
	  $(BIN)/python tests/mutation/run.py $$area $(ARGS) || exit; \
	done

STEPS ?= 200000
SEED ?= 1
guarantees: .venv/dev
	$(BIN)/python -m tests.pkg.deploy.long_run $(STEPS) $(SEED)
