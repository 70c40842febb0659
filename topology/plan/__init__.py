"""Turns the steps that a user wrote into the program that the engine runs."""
