"""What the compiled kernels are built from: records, tables, queues and byte readers."""
