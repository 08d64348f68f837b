"""A frame in, addresses, ports and payload out. Each decoder knows one header."""
