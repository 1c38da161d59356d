# A baseline for `schedsim check`. Paths are relative to this file.
# `update=true` records the values anew. It keeps your limits and the tolerances that you have
# changed, but not your comments.
format_version: 1
scenarios:
  priority:
    trace: null
    overrides:
      policy: priority
      trace.gpus: 64
      trace.users: 30
      trace.span: 1w
      warmup: 1d
      replicates: 4
    trace_sha256: 6a327db7af1eacea1e0e24ea43a38f91821d0ae26c0f2b76e308e4826d106ee8
    warmup_s: 86400
    metrics:
      wait_mean_s: {value: 3305.55, spread: 473, tolerance: 1590}
      wait_p50_s: {value: 0, spread: 0, tolerance: 1}
      wait_p90_s: {value: 242.9, spread: 98.4, tolerance: 330}
      wait_p99_s: {value: 89653.4, spread: 19000, tolerance: 63700}
      wait_gpu_weighted_s: {value: 15473, spread: 919, tolerance: 3080}
      utilization: {value: 0.747802, spread: 0.00245, tolerance: 0.00822}
      goodput: {value: 0.704652, spread: 0.000248, tolerance: 0.005}
      fragmentation: {value: 0.114507, spread: 0.0115, tolerance: 0.0386}
      fairness_worst: {value: 0.221969, spread: 0.0294, tolerance: 0.0986}
      fairness_jain: {value: 0.895847, spread: 0.0122, tolerance: 0.0409}
      preemptions: {value: 115.25, spread: 16, tolerance: 53.7}
      lost_gpu_hours: {value: 102.237, spread: 16.7, tolerance: 56}
      jobs_unfinished: {value: 0, spread: 0, tolerance: 0}
      jobs_abandoned: {value: 0, spread: 0, tolerance: 0}
      jobs_rejected: {value: 0, spread: 0, tolerance: 0}
    limits: []
  fair_share:
    trace: null
    overrides:
      policy: fair_share
      trace.gpus: 64
      trace.users: 30
      trace.span: 1w
      warmup: 1d
      policy.window: 1d
      replicates: 4
    trace_sha256: 6a327db7af1eacea1e0e24ea43a38f91821d0ae26c0f2b76e308e4826d106ee8
    warmup_s: 86400
    metrics:
      wait_mean_s: {value: 1281.09, spread: 156, tolerance: 523}
      wait_p50_s: {value: 0, spread: 0, tolerance: 1}
      wait_p90_s: {value: 264.65, spread: 176, tolerance: 590}
      wait_p99_s: {value: 34560.9, spread: 6580, tolerance: 22100}
      wait_gpu_weighted_s: {value: 10209.8, spread: 2160, tolerance: 7240}
      utilization: {value: 0.753493, spread: 0.00643, tolerance: 0.0216}
      goodput: {value: 0.708408, spread: 0.000667, tolerance: 0.005}
      fragmentation: {value: 0.0475997, spread: 0.00933, tolerance: 0.0313}
      fairness_worst: {value: 0.61977, spread: 0.0104, tolerance: 0.0349}
      fairness_jain: {value: 0.966975, spread: 0.00268, tolerance: 0.00899}
      preemptions: {value: 120.25, spread: 15.8, tolerance: 53}
      lost_gpu_hours: {value: 125.434, spread: 51.8, tolerance: 174}
      jobs_unfinished: {value: 0, spread: 0, tolerance: 0}
      jobs_abandoned: {value: 0, spread: 0, tolerance: 0}
      jobs_rejected: {value: 0, spread: 0, tolerance: 0}
    limits: []
  easy:
    trace: null
    overrides:
      policy: easy
      trace.gpus: 64
      trace.users: 30
      trace.span: 1w
      warmup: 1d
      replicates: 4
    trace_sha256: 6a327db7af1eacea1e0e24ea43a38f91821d0ae26c0f2b76e308e4826d106ee8
    warmup_s: 86400
    metrics:
      wait_mean_s: {value: 2671.13, spread: 883, tolerance: 2960}
      wait_p50_s: {value: 0, spread: 0, tolerance: 1}
      wait_p90_s: {value: 6545.5, spread: 4940, tolerance: 16600}
      wait_p99_s: {value: 49335.1, spread: 5670, tolerance: 19000}
      wait_gpu_weighted_s: {value: 9830.66, spread: 3730, tolerance: 12500}
      utilization: {value: 0.729871, spread: 0.00336, tolerance: 0.0113}
      goodput: {value: 0.701117, spread: 0.00349, tolerance: 0.0117}
      fragmentation: {value: 0.0999924, spread: 0.0379, tolerance: 0.127}
      fairness_worst: {value: 0.349024, spread: 0.0412, tolerance: 0.138}
      fairness_jain: {value: 0.890405, spread: 0.024, tolerance: 0.0805}
      preemptions: {value: 0, spread: 0, tolerance: 0}
      lost_gpu_hours: {value: 0, spread: 0, tolerance: 0}
      jobs_unfinished: {value: 0, spread: 0, tolerance: 0}
      jobs_abandoned: {value: 0, spread: 0, tolerance: 0}
      jobs_rejected: {value: 0, spread: 0, tolerance: 0}
    limits: []
  kueue:
    trace: null
    overrides:
      policy: kueue
      trace.gpus: 64
      trace.users: 30
      trace.span: 1w
      warmup: 1d
      replicates: 4
    trace_sha256: 6a327db7af1eacea1e0e24ea43a38f91821d0ae26c0f2b76e308e4826d106ee8
    warmup_s: 86400
    metrics:
      wait_mean_s: {value: 3014.7, spread: 334, tolerance: 1120}
      wait_p50_s: {value: 0, spread: 0, tolerance: 1}
      wait_p90_s: {value: 4689.25, spread: 1310, tolerance: 4390}
      wait_p99_s: {value: 57165, spread: 12800, tolerance: 42900}
      wait_gpu_weighted_s: {value: 6499.08, spread: 1670, tolerance: 5600}
      utilization: {value: 0.729398, spread: 2.21e-05, tolerance: 0.005}
      goodput: {value: 0.700006, spread: 1.88e-05, tolerance: 0.005}
      fragmentation: {value: 0.0946064, spread: 0.0269, tolerance: 0.0902}
      fairness_worst: {value: 0.392154, spread: 0.0245, tolerance: 0.0822}
      fairness_jain: {value: 0.887926, spread: 0.00767, tolerance: 0.0257}
      preemptions: {value: 0, spread: 0, tolerance: 0}
      lost_gpu_hours: {value: 0, spread: 0, tolerance: 0}
      jobs_unfinished: {value: 0, spread: 0, tolerance: 0}
      jobs_abandoned: {value: 0, spread: 0, tolerance: 0}
      jobs_rejected: {value: 0, spread: 0, tolerance: 0}
    limits: []
  fair_tree:
    trace: null
    overrides:
      policy: fair_tree
      trace.gpus: 64
      trace.users: 30
      trace.span: 1w
      warmup: 1d
      replicates: 4
    trace_sha256: 6a327db7af1eacea1e0e24ea43a38f91821d0ae26c0f2b76e308e4826d106ee8
    warmup_s: 86400
    metrics:
      wait_mean_s: {value: 4118.67, spread: 262, tolerance: 879}
      wait_p50_s: {value: 2.25, spread: 2.22, tolerance: 7.45}
      wait_p90_s: {value: 6957.25, spread: 2300, tolerance: 7710}
      wait_p99_s: {value: 88125.4, spread: 21100, tolerance: 70800}
      wait_gpu_weighted_s: {value: 5900.19, spread: 1720, tolerance: 5770}
      utilization: {value: 0.730879, spread: 0.00023, tolerance: 0.005}
      goodput: {value: 0.701982, spread: 0.000239, tolerance: 0.005}
      fragmentation: {value: 0.104559, spread: 0.0188, tolerance: 0.0631}
      fairness_worst: {value: 0.312694, spread: 0.00817, tolerance: 0.0274}
      fairness_jain: {value: 0.881097, spread: 0.0087, tolerance: 0.0292}
      preemptions: {value: 0, spread: 0, tolerance: 0}
      lost_gpu_hours: {value: 0, spread: 0, tolerance: 0}
      jobs_unfinished: {value: 0, spread: 0, tolerance: 0}
      jobs_abandoned: {value: 0, spread: 0, tolerance: 0}
      jobs_rejected: {value: 0, spread: 0, tolerance: 0}
    limits: []
