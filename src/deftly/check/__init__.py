"""Judging skills without running them: cost, faults, dangers, overlap and use."""
