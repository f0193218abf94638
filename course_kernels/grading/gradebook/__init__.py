"""Grades a class: finds each student's notebooks, applies the course's checks, and writes the results."""
