"""Times objbayes beside its peers. Each module `bench_NAME` has a `run()` that yields rows."""
