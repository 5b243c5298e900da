"""The entry point of Bazel's test targets. Without it they would run nothing, and pass."""

import sys

import pytest

if __name__ == "__main__":
    sys.exit(pytest.main(["-p", "no:cacheprovider", *sys.argv[1:]]))
