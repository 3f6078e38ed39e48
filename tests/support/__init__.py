"""What the tests, the benchmarks and the scripts share, with a module for each job."""
