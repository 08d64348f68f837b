"""A whole fleet on one machine: broker, coordinator, and agents that replay made-up traffic."""
