"""The parts that the program is made of. No Python import is public."""
