# Each account has a weight equal to its GPU time in the trace.
{}
