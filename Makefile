# .venv has the latest libraries. .venv-slicer has Slicer 5.12's Python and libraries, for the scene and the browser.
PYTHON ?= $(shell cat .python-version)
SLICER_PYTHON = 3.12
export UV = $(CURDIR)/.venv-uv/bin/uv

INSTALL_ENGINE = scripts/install-python-packages .venv --constraints constraints/engine.txt
INSTALL_SLICER = scripts/install-python-packages .venv-slicer --constraints constraints/slicer.txt
PYTEST = -m pytest --numprocesses 2 --dist worksteal
SLICER_TESTS = $(addprefix Testing/,scene MVCTEnhance ProjectionInterp desktop support web worker io/dicom released/test_scenes.py)
# Software rendering for the views; Qt's libraries; a compiler for CMake's checks; a browser; two other DICOM readers.
RENDERING_PACKAGES = libegl1 libgl1 libegl-mesa0 libgl1-mesa-dri
TEST_PACKAGES = $(RENDERING_PACKAGES) libxkbcommon0 libdbus-1-3 libfontconfig1 fonts-dejavu-core g++ chromium \
	dicom3tools plastimatch

.PHONY: demo serve test test-engine test-scene test-slicer test-floors lint benchmark-tools constraints test-packages
.NOTPARALLEL:

demo: .venv/engine
	.venv/bin/igrt demo --overwrite

serve: .venv-slicer/engine
	-@scripts/install-system-packages $(RENDERING_PACKAGES)
	.venv-slicer/bin/igrt serve

test: test-engine test-scene

test-engine: test-packages .venv/test
	@.venv/bin/python -m compileall -q src
	OMP_NUM_THREADS=1 .venv/bin/python $(PYTEST)

test-scene: test-packages .venv-slicer/test
	@.venv-slicer/bin/python -m compileall -q src
	OMP_NUM_THREADS=1 .venv-slicer/bin/python $(PYTEST) $(SLICER_TESTS)

# SLICER is the launcher of an installed desktop Slicer.
test-slicer: test-packages .venv/test
	@test -x "$(SLICER)" || { echo "Usage: make test-slicer SLICER=path/to/Slicer"; exit 2; }
	@scripts/install-system-packages xvfb xdotool openbox imagemagick cmake
	SLICER="$(abspath $(SLICER))" .venv/bin/python -m pytest Testing/application

test-floors: test-packages .venv-uv/ready
	scripts/create-environment .venv-floors $(SLICER_PYTHON)
	scripts/install-python-packages .venv-floors --resolution lowest-direct --editable '.[rtk,vgg]' --group engine-test
	OMP_NUM_THREADS=1 .venv-floors/bin/python $(PYTEST)

test-packages:
	@scripts/install-system-packages $(TEST_PACKAGES)

lint: .venv/lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

benchmark-tools: .venv-slicer/test
	$(INSTALL_SLICER) --editable '.[rtk,web]' --group benchmark

# Upgrade the pinned versions to the latest releases.
COMPILE = "$(UV)" pip compile --quiet --upgrade --no-annotate --custom-compile-command 'make constraints' pyproject.toml
constraints: .venv-uv/ready
	$(COMPILE) --universal --python-version 3.12 --extra rtk --extra vgg --group engine-test --group lint \
		--output-file constraints/engine.txt
	$(COMPILE) --python-version $(SLICER_PYTHON) --extra rtk --extra web --group scene-test --group slicer \
		--group benchmark --output-file constraints/slicer.txt

# Outside the checkout, pyenv's python3 ignores .python-version, which may name a version that is not installed.
.venv-uv/ready:
	cd / && python3 -m venv --clear "$(CURDIR)/.venv-uv"
	.venv-uv/bin/python -m pip install --quiet uv
	touch $@

.venv/engine: pyproject.toml constraints/engine.txt .python-version | .venv-uv/ready
	scripts/create-environment .venv $(PYTHON) .venv-uv/bin/python
	$(INSTALL_ENGINE) --editable .
	touch $@

.venv/test: .venv/engine
	$(INSTALL_ENGINE) --editable '.[rtk,vgg]' --group engine-test
	touch $@

.venv/lint: .venv/engine
	$(INSTALL_ENGINE) --editable '.[vgg]' --group lint
	touch $@

.venv-slicer/engine: pyproject.toml constraints/slicer.txt | .venv-uv/ready
	scripts/create-environment .venv-slicer $(SLICER_PYTHON)
	$(INSTALL_SLICER) --editable '.[web]'
	touch $@

.venv-slicer/test: .venv-slicer/engine
	$(INSTALL_SLICER) --group scene-test
	touch $@
