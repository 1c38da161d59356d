"""A cell as Kueue manifests."""
