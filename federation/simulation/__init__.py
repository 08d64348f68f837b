"""A federation on one machine, run with the services' own round and training code."""
