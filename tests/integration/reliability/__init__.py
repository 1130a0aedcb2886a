"""Bad requests, races, injected faults and the fuzzers' corpus."""
