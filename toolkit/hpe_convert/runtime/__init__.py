"""How a job runs: its options, processes, progress and outputs."""
