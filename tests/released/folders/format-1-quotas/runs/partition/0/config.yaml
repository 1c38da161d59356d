trace:
  file: traces/example.csv
  load: null
  format: null
  fields: null
  columns: {}
  day_first: null
  decimal: null
  timezone: null
  qos_priority: null
  gpu_type: allocated
  resource: gpu
  since: null
  before: null
  accounts: null
  partitions: null
  anonymize: false
cluster:
  file: null
  topology: null
  nodes: 4
  node_groups: []
  hold_to:
  - gpu_type
  - partition
  gpu: h100
  gpus_per_node: null
  intra_link: null
  nvlink_nodes: null
  network: null
  nics_per_node: null
  nic_gbps: null
  nodes_per_rack: null
  oversubscription: 2
  uplink_contention: false
  degraded_links: {}
  gpus_per_pcie_switch: 2
  sockets: 2
  gpudirect: true
  sharp: false
  copy_engines: false
  gpu_initiated: false
  measured: {}
  catalog: {}
accounts:
  file: traces/example_accounts.yaml
  unknown: null
policy:
  _target_: sim.policies.Partition
  interval: 5m
placement:
  rule: best_fit
assume:
  checkpoint_interval: 30m
  restart_cost: 2m
  checkpoint_save: 0s
  storage_gbytes_per_s: 10
  checkpoint_overhead: 0.05
  non_resumable: 0
  grace: 0s
  abandon_after: 200
  priorities:
  - 0.2
  - 0.6
  - 0.2
  non_preemptible: 0
  min_runtime: cap
  time_limit: padded
  maintenance: null
  outages:
    failures_per_node_day: 0
    drains_per_node_day: 0
    repair: 8h
    patience: 4h
    evict_after: null
  interactive:
    share: 0
    busy: 0.2
    restorable: false
    on_cpu: 0
  gaming:
    inflate: 0
    inflate_final: null
    protect: 0
    split: 0
    split_length: 8h
    squat: 0
    squat_gpus: 1
  closed_loop: false
  backlog: null
  recorded_on: same
  profiles:
    small:
      min_gpus: 1
      params_b: 0.35
      seq_len: 2048
      micro_batch: 8
      sharding: ddp
      kernels: eager
    medium:
      min_gpus: 8
      params_b: 1.3
      seq_len: 2048
      micro_batch: 8
      sharding: ddp
      kernels: eager
    large:
      min_gpus: 32
      params_b: 7
      seq_len: 4096
      micro_batch: 2
      sharding: fsdp
    llama3_8b:
      params_b: 8
      layers: 32
      hidden: 4096
      seq_len: 8192
      accumulation: 8
    llama3_70b:
      params_b: 70
      layers: 80
      hidden: 8192
      seq_len: 8192
      tp: 4
      pp: 4
      cp: 2
      interleave: 5
      accumulation: 64
    llama3_405b:
      params_b: 405
      layers: 126
      hidden: 16384
      seq_len: 8192
      tp: 8
      pp: 8
      cp: 2
      interleave: 8
      accumulation: 64
    gpt3_175b:
      params_b: 175
      layers: 96
      hidden: 12288
      seq_len: 2048
      tp: 8
      pp: 8
      interleave: 3
      accumulation: 64
    mixtral_8x7b:
      params_b: 46.7
      layers: 32
      hidden: 4096
      experts: 8
      seq_len: 4096
      ep: 8
      pp: 4
      accumulation: 32
limits:
  gpus_per_user: null
  jobs_per_user: null
  gpus_per_account: null
  jobs_per_account: null
scenario: null
seed: 0
warmup: auto
until: null
exact_causes: false
price: null
replicates: 1
shake: 60s
resample: none
workers: null
cache: false
max_replays: 10000
objective: null
require: null
out: tests/released/folders/format-1-quotas
report: false
figures: false
csv: false
