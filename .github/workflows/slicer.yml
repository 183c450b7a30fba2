# Both modules in the latest release of desktop Slicer. This workflow has not run yet.
name: Desktop Slicer
on: [push, pull_request, workflow_dispatch]
permissions:
  contents: read

jobs:
  scenarios:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - name: Install Slicer
        run: |
          sudo apt-get update
          sudo apt-get install -y libgl1-mesa-dri libglu1-mesa libpulse-mainloop-glib0 libnss3 libasound2t64 qt5dxcb-plugin
          mkdir "$RUNNER_TEMP/slicer"
          curl --fail --location 'https://download.slicer.org/download?os=linux&stability=release' --output "$RUNNER_TEMP/slicer.tar.gz"
          tar -xzf "$RUNNER_TEMP/slicer.tar.gz" --strip-components 1 -C "$RUNNER_TEMP/slicer"
      - name: Install what the modules would ask for
        run: |
          python="$RUNNER_TEMP/slicer/bin/PythonSlicer"
          "$python" -m pip list --format freeze | grep -iE '^(numpy|scipy|pillow|simpleitk|pydicom)==' > "$RUNNER_TEMP/pins.txt"
          "$python" -m pip install torch --index-url https://download.pytorch.org/whl/cpu
          "$python" -m pip install --constraint "$RUNNER_TEMP/pins.txt" safetensors scikit-image tifffile jinja2 matplotlib
      - name: Run the scenarios and the self-tests
        run: make test-slicer SLICER="$RUNNER_TEMP/slicer/Slicer"
