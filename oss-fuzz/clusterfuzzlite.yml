# Fuzzes each pull request. Copy this to .github/workflows/, and this folder to .clusterfuzzlite/.
name: Fuzz kernels
on:
  pull_request:
  push:
    branches: [main]
permissions: read-all
jobs:
  fuzz:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        sanitizer: [address, undefined]
    steps:
      # Both actions look for project.yaml before anything is cloned. If it is not there, they run
      # on Ubuntu 20.04, which is older than the system that the fuzzers are linked on.
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # A crash fails a pull request unless the uploaded build of its base branch has it too.
      - uses: google/clusterfuzzlite/actions/build_fuzzers@v1
        with:
          github-token: ${{ secrets.GITHUB_TOKEN }}
          language: c++
          sanitizer: ${{ matrix.sanitizer }}
          upload-build: ${{ github.event_name == 'push' }}
      - if: github.event_name == 'pull_request'
        uses: google/clusterfuzzlite/actions/run_fuzzers@v1
        with:
          github-token: ${{ secrets.GITHUB_TOKEN }}
          fuzz-seconds: 600
          mode: code-change
          sanitizer: ${{ matrix.sanitizer }}
