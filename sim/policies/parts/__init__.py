"""What policies are built from: queues, usage meters, budgets and reservations."""
