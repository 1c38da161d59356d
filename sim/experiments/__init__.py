"""Studies: replays cells on their replicates, and gathers, stores or checks the results."""
