"""A module for each lesson, named for its topic, with a list called EXERCISES."""
