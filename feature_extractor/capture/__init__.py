"""Files and interfaces in, batches of frames out."""
