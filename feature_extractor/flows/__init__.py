"""The flow table: packets in, connections with states and timers out."""
