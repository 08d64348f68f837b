"""Traffic written straight to files: whole fleets, long spans, and forged sources. Nothing is sent."""
