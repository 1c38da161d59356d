"""Reads the Kubernetes objects that configure Kueue."""
