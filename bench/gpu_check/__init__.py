"""The GPU tests, compute-sanitizer and the GPU benchmarks, with one report. See docs/gpu.md."""
