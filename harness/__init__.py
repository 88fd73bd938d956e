"""What both the tests and the benchmarks need: real fleets, traffic, cameras and toy models."""
