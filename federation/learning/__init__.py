"""The maths of a round, apart from messaging. Only `local` needs torch."""
