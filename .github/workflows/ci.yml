name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - name: Install SWIG for Box2D, software OpenGL for films, and what exports are tested with
        run: sudo apt-get update && sudo apt-get install -y swig libegl1 libgl1-mesa-dri micropython gcc-avr avr-libc
      - run: .ci/run
      - run: make demo
