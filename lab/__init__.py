"""Makes the labelled traffic that the shipped model is trained and tested on. Run `python -m lab`."""
