# A baseline for `schedsim check`. Paths are relative to this file.
# `update=true` records the values anew. It keeps your limits and the tolerances that you have
# changed, but not your comments.
format_version: 1
scenarios:
  fair_share:
    trace: ../../traces/example.csv
    overrides:
      cluster.nodes: 3
      policy: fair_share
      replicates: 2
    trace_sha256: 25b9a2cd640ad1068cdcd83d65e6076db8b0336a50d92013d3c490cf37b33fb8
    warmup_s: 0
    metrics:
      wait_mean_s: {value: 19527.9, spread: 570, tolerance: 2700}
      wait_p50_s: {value: 17648.5, spread: 5.66, tolerance: 882}
      wait_p90_s: {value: 41926.5, spread: 9.33, tolerance: 2100}
      wait_p99_s: {value: 44281.1, spread: 1.17, tolerance: 2210}
      wait_gpu_weighted_s: {value: 37275.9, spread: 14.2, tolerance: 1860}
      utilization: {value: 0.853378, spread: 0.000103, tolerance: 0.005}
      goodput: {value: 0.837016, spread: 0.000101, tolerance: 0.005}
      fragmentation: {value: 0, spread: 0, tolerance: 0.005}
      fairness_worst: {value: 0.74115, spread: 0.0404, tolerance: 0.192}
      fairness_jain: {value: 0.920004, spread: 0.00738, tolerance: 0.035}
      preemptions: {value: 5, spread: 0, tolerance: 0.25}
      lost_gpu_hours: {value: 14.7933, spread: 0.00471, tolerance: 0.74}
      jobs_unfinished: {value: 0, spread: 0, tolerance: 0}
      jobs_abandoned: {value: 0, spread: 0, tolerance: 0}
      jobs_rejected: {value: 0, spread: 0, tolerance: 0}
    limits:
    - wait_max_s[team=*] <= 30d
