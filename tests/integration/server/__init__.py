"""The server process: start and stop, connections, batching, limits, memory, logs and metrics."""
