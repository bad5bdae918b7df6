name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test-and-package:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build and test
        run: scripts/test -DTOGGUF_WERROR=ON
      - name: Build the .deb
        run: |
          scripts/install-dependencies dpkg-dev file
          cpack --config build/CPackConfig.cmake -B dist
      - name: Build the wheel
        run: BUILD_DIR=build scripts/build-wheel dist
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: |
            dist/*.deb
            dist/*.whl
          if-no-files-found: error
