"""Carries out a plan: launch, scheduling and the pool of workers."""
