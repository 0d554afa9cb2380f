"""Proving that a skill fires and that it helps: trials, statistics, the optimiser and the reports."""
