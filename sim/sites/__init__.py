"""Reads the files that describe a site: its nodes, accounts, queues and planned drains."""
