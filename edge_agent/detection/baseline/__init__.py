"""What is usual at this site, and departures from it."""
