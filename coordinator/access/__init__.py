"""Who may use the console, how they prove it, and the record of what they did."""
