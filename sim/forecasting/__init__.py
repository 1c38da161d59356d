"""When will a job start? Many replays from the cluster's state at one moment."""
