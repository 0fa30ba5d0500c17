"""Runs a job on Kubernetes, through kubectl."""
