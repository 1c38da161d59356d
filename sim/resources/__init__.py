"""What is free on the cluster, what fits where, and what the limits allow."""
