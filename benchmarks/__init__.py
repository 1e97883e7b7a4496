"""The benchmarks. This file keeps a library's stray package of this name from hiding them."""
