name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Install software OpenGL, for the biped's films
        run: sudo apt-get update && sudo apt-get install -y libegl1 libgl1-mesa-dri
      - run: make lint
      - run: make test
      - run: make demo
