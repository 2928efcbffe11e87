PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-lowest lint gpu-check

demo: $(VENV)/.installed
	$(BIN)/mmsimt run configs/demo.yaml --out runs/demo
	$(BIN)/python scripts/watch.py "A little girl in a red dress is playing with her dog."

test: lint
	$(BIN)/pytest -q -n 2 --dist loadfile

# The tests under the lowest version of everything that setup.cfg allows.
test-lowest:
	$(PYTHON) -m venv .venv-lowest
	.venv-lowest/bin/pip install -q $$(sed -n 's/^ *\([a-z0-9-]*\)>=/\1==/p' setup.cfg) httpx hypothesis playwright pytest mecab-python3 ipadic
	.venv-lowest/bin/pip install -q --no-deps -r requirements-peers.txt -e .
	.venv-lowest/bin/python -m pytest -q

lint: $(VENV)/.developer
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# It needs no network, and leaves PYTHON's packages as they are. They must include mmsimt's dependencies, setuptools and pytest.
# It also takes the Python 3.12 that GPU machines often come with.
gpu-check: PYTHON := $(if $(wildcard $(BIN)/python),$(BIN)/python,python3)
gpu-check: export PYTHONPATH := $(CURDIR)/build/gpu-check:$(PYTHONPATH)
gpu-check:
	$(PYTHON) -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'There is no CUDA device here.')"
	$(PYTHON) -m pip install -q --no-index --no-deps --no-build-isolation --ignore-requires-python --upgrade --target build/gpu-check .
	$(PYTHON) -m pytest -q -m gpu tests/lattice tests/training/test_gpu.py
	$(PYTHON) benchmarks/steps.py --device cuda
	$(PYTHON) benchmarks/lattice.py --device cuda
	$(PYTHON) benchmarks/training.py configs/demo.yaml --system translator --device cuda

$(VENV)/.installed: setup.cfg
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q torch==2.16.0 torchvision==0.29.2
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.developer: $(VENV)/.installed requirements-peers.txt
	$(BIN)/pip install -q -e ".[dev,ja,meteor,ocr,parquet,serve,speech,tensorboard]"
	$(BIN)/pip install -q --no-deps -r requirements-peers.txt
	touch $@

# detectron2 comes from conda-forge, so its test runs wherever micromamba is present.
ifneq ($(shell command -v micromamba),)
export DETECTRON2_PYTHON ?= $(CURDIR)/.venv-detectron2/bin/python
test test-lowest: $(DETECTRON2_PYTHON)
endif

$(CURDIR)/.venv-detectron2/bin/python:
	micromamba create -y -q -p $(CURDIR)/.venv-detectron2 -f environment-detectron2.yml
