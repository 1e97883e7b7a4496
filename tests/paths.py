"""The folders that the tests read from."""

from pathlib import Path

import pytest

TESTS = Path(__file__).parent
ROOT = TESTS.parent
BENCHMARKS = ROOT / "benchmarks"
DOCS = ROOT / "docs"
SCENARIOS = ROOT / "scenarios"

# Real files of other projects are not shipped. The tests look for them beside the checkout.
SHARED = ROOT.parent / "shared"
SAMPLES = SHARED / "samples"
TRACES = SHARED / "traces"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs ../shared/samples")
needs_traces = pytest.mark.skipif(not TRACES.is_dir(), reason="needs ../shared/traces")
