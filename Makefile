VENV := .cache/venv
JOBS ?= $(shell nproc)

.PHONY: build setup

build: build/release/build.ninja
	@cmake --build build/release -j $(JOBS) $(if $(TARGET),--target $(TARGET))

setup:
	@scripts/system-packages
	@scripts/venv $(VENV) scripts/requirements.txt

build/%/build.ninja: | setup
	@cmake -S . -B $(@D) -G Ninja --log-level=WARNING -DCMAKE_C_FLAGS=-g \
	  -DPython_EXECUTABLE=$(realpath $(VENV))/bin/python \
	  -DHEADRACE_PYTHON=ON -DHEADRACE_TESTS=ON -DHEADRACE_WERROR=ON $(OPTIONS_$*)
