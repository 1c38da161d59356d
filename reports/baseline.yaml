# A baseline for `schedsim check`. Paths are relative to this file.
# `update=true` records the values anew. It keeps your limits and the tolerances that you have
# changed, but not your comments.
format_version: 2
scenarios:
  priority:
    trace: null
    overrides:
      policy: priority
      trace.gpus: 128
      trace.users: 40
      trace.span: 4d
      trace.load: 1.5
      seed: 4
      warmup: 1d
      replicates: 24
    trace_sha256: 072bbd22624dd87f3e0755b394a8e8dad06161fb9be28b1593715072f206053a
    warmup_s: 86400
    metrics:
      wait_mean_s: {value: 12384, spread: 437, tolerance: 619}
      wait_p90_s: {value: 52427.6, spread: 2970, tolerance: 4070}
      wait_p99_s: {value: 132150, spread: 4110, tolerance: 6610}
      wait_gpu_weighted_s: {value: 45127.9, spread: 1350, tolerance: 2260}
      first_wait_mean_s: {value: 11642.9, spread: 522, tolerance: 715}
      utilization: {value: 0.981245, spread: 0.00396, tolerance: 0.00542}
      goodput: {value: 0.885261, spread: 0.00451, tolerance: 0.00618}
      lost_share: {value: 0.0367854, spread: 0.00328, tolerance: 0.005}
    limits:
    - fairness_worst >= 5%
    - fairness_jain >= 51%
    not_run: {}
    unmodelled: {}
  fair_share:
    trace: null
    overrides:
      policy: fair_share
      trace.gpus: 128
      trace.users: 40
      trace.span: 4d
      trace.load: 1.5
      seed: 3
      warmup: 1d
      policy.window: 1d
      replicates: 40
    trace_sha256: d9ae3368dcc844a1ee1192c9f854e3a04fed6db43a00631e81fb38087e48cf96
    warmup_s: 86400
    metrics:
      wait_mean_s: {value: 7716.99, spread: 416, tolerance: 441}
      wait_p99_s: {value: 156498, spread: 11500, tolerance: 12200}
      wait_gpu_weighted_s: {value: 57539.2, spread: 1500, tolerance: 2880}
      first_wait_mean_s: {value: 6733.46, spread: 405, tolerance: 430}
      bounded_slowdown: {value: 32.1823, spread: 1.7, tolerance: 1.8}
      utilization: {value: 0.964713, spread: 0.00466, tolerance: 0.005}
      goodput: {value: 0.906194, spread: 0.00454, tolerance: 0.005}
      lost_share: {value: 0.0304567, spread: 0.00193, tolerance: 0.005}
      fragmentation: {value: 0.0372049, spread: 0.0092, tolerance: 0.00976}
      fairness_jain: {value: 0.919514, spread: 0.011, tolerance: 0.0117}
      owed_delivered: {value: 0.996657, spread: 0.00254, tolerance: 0.005}
      preemptions: {value: 91.7, spread: 6.95, tolerance: 7.37}
      evicted_gpus_per_gpu: {value: 0.251642, spread: 0.0177, tolerance: 0.0188}
      restart_gpu_hours: {value: 13.6472, spread: 0.944, tolerance: 1}
    limits:
    - fairness_worst >= 33%
    not_run: {}
    unmodelled: {}
  fair_share_plus:
    trace: null
    overrides:
      policy: fair_share_plus
      trace.gpus: 128
      trace.users: 40
      trace.span: 4d
      trace.load: 1.5
      seed: 3
      warmup: 1d
      policy.window: 1d
      replicates: 32
    trace_sha256: d9ae3368dcc844a1ee1192c9f854e3a04fed6db43a00631e81fb38087e48cf96
    warmup_s: 86400
    metrics:
      wait_mean_s: {value: 6297.2, spread: 227, tolerance: 315}
      wait_p99_s: {value: 143400, spread: 6380, tolerance: 7570}
      wait_gpu_weighted_s: {value: 49615.3, spread: 784, tolerance: 2480}
      first_wait_mean_s: {value: 5152.58, spread: 231, tolerance: 274}
      bounded_slowdown: {value: 26.2422, spread: 1.49, tolerance: 1.77}
      utilization: {value: 0.964982, spread: 0.00412, tolerance: 0.005}
      goodput: {value: 0.92452, spread: 0.00439, tolerance: 0.00521}
      lost_share: {value: 0.0121837, spread: 0.00124, tolerance: 0.005}
      preemptions: {value: 123.375, spread: 7.84, tolerance: 9.3}
      evicted_gpus_per_gpu: {value: 0.310338, spread: 0.0218, tolerance: 0.0259}
      restart_gpu_hours: {value: 17.0766, spread: 1.11, tolerance: 1.32}
    limits:
    - fairness_jain >= 75%
    not_run: {}
    unmodelled: {}
  easy:
    trace: null
    overrides:
      policy: easy
      trace.gpus: 128
      trace.users: 40
      trace.span: 4d
      trace.load: 1.5
      seed: 2
      warmup: 1d
      replicates: 56
    trace_sha256: 93efb2ccf6654e83f22d13feb6470e9d52e3bfd444f33d4ce569b582daec5212
    warmup_s: 86400
    metrics:
      wait_mean_s: {value: 5983.02, spread: 673, tolerance: 603}
      wait_p99_s: {value: 87374.4, spread: 6590, tolerance: 5910}
      wait_gpu_weighted_s: {value: 56503, spread: 2200, tolerance: 2830}
      utilization: {value: 0.949566, spread: 0.00725, tolerance: 0.0065}
      goodput: {value: 0.913131, spread: 0.00762, tolerance: 0.00683}
      fragmentation: {value: 0.0211136, spread: 0.00568, tolerance: 0.00509}
      preemptions: {value: 0, spread: 0, tolerance: 0}
    limits:
    - fairness_worst >= 8%
    - fairness_jain >= 53%
    not_run: {}
    unmodelled: {}
  kueue:
    trace: null
    overrides:
      policy: kueue
      trace.gpus: 128
      trace.users: 40
      trace.span: 4d
      trace.load: 1.3
      seed: 0
      warmup: 1d
      replicates: 44
    trace_sha256: 6016fe2cffa95822b9cce5032999b1a495300e8a1e332dc6da3cacd44ad6b175
    warmup_s: 86400
    metrics:
      wait_mean_s: {value: 7891.87, spread: 675, tolerance: 683}
      wait_p90_s: {value: 14568.1, spread: 1030, tolerance: 1040}
      wait_p99_s: {value: 187134, spread: 5740, tolerance: 9360}
      wait_gpu_weighted_s: {value: 40233.1, spread: 2070, tolerance: 2090}
      bounded_slowdown: {value: 80.6927, spread: 6.59, tolerance: 6.66}
      utilization: {value: 0.93724, spread: 0.0105, tolerance: 0.0106}
      goodput: {value: 0.89257, spread: 0.0105, tolerance: 0.0106}
      fragmentation: {value: 0.036313, spread: 0.0107, tolerance: 0.0108}
      owed_delivered: {value: 0.775568, spread: 0.00987, tolerance: 0.00998}
      preemptions: {value: 0, spread: 0, tolerance: 0}
    limits:
    - fairness_worst >= 10%
    - fairness_jain >= 46%
    not_run: {}
    unmodelled: {}
  fair_tree:
    trace: null
    overrides:
      policy: fair_tree
      trace.gpus: 128
      trace.users: 40
      trace.span: 4d
      trace.load: 1.5
      seed: 3
      warmup: 1d
      replicates: 44
    trace_sha256: d9ae3368dcc844a1ee1192c9f854e3a04fed6db43a00631e81fb38087e48cf96
    warmup_s: 86400
    metrics:
      wait_mean_s: {value: 9524.21, spread: 826, tolerance: 835}
      wait_p99_s: {value: 185349, spread: 12700, tolerance: 12800}
      wait_gpu_weighted_s: {value: 60321.5, spread: 2330, tolerance: 3020}
      utilization: {value: 0.957177, spread: 0.00963, tolerance: 0.00974}
      goodput: {value: 0.937853, spread: 0.0103, tolerance: 0.0104}
      fragmentation: {value: 0.0275905, spread: 0.0101, tolerance: 0.0102}
      preemptions: {value: 0, spread: 0, tolerance: 0}
    limits:
    - fairness_worst >= 2%
    - fairness_jain >= 66%
    not_run: {}
    unmodelled: {}
