"""Counting the cores, sharing work among threads, and ending those threads safely."""
