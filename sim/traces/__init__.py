"""Job traces: a reader for each format, a writer, and the workload generator."""
