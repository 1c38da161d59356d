names:
  sim.InputError: []
  sim.PolicyError: []
  sim.ReplayWarning: []
  sim.Run: ['*', jobs, attempts, waits, causes, supply, reservations, outages, offline, gaming, guests, accounts, info, config, metrics=<factory>]
  sim.__version__: []
  sim.check: [baseline, trace=None, '*', update=False, '**settings']
  sim.compare: [trace=None, policies=None, '*', by=None, '**settings']
  sim.differences: [table, baseline=None]
  sim.explain: [run, job_id=None, '*', account=None]
  sim.figures: []
  sim.load_run: [folder]
  sim.load_trace: [trace=None, '*', seed=0, '**options']
  sim.simulate: [trace=None, policy=None, '**settings']
  sim.sweep: [trace=None, grid=None, policy=None, '*', by=None, '**settings']
  sim.figures.budgets: [runs]
  sim.figures.budgets_over_time: [runs]
  sim.figures.causes: [runs, by='size']
  sim.figures.fragmentation: [runs]
  sim.figures.gpu_hours: [runs]
  sim.figures.load: [runs]
  sim.figures.nodes: [runs]
  sim.figures.waits: [runs]
  sim.figures.waits_by_cause: [runs]
  sim.figures.waits_by_kind: [runs]
  sim.figures.waits_by_size: [runs]
  sim.figures.waits_by_team: [runs]
  sim.policies.Attempt: []
  sim.policies.Attempt.job: []
  sim.policies.Attempt.start: []
  sim.policies.Attempt.placement: []
  sim.policies.Attempt.funded: []
  sim.policies.Attempt.protected_until: []
  sim.policies.Decision: []
  sim.policies.Easy: ['*', interval='5m']
  sim.policies.Evict: [job, victims]
  sim.policies.FairShare: ['*', interval='5m', window='7d', max_protection='8h', margin=1.1, usage='sliding', protect='funded', borrowed_charge=1, preempt=True, rebalance_surplus=False, reserve=False]
  sim.policies.FairTree: ['*', interval='5m', slurm_conf=None, qos_file=None, qos=None, partitions=None, priority_decay_half_life=None, priority_calc_period=None, enforce_limits=None, priority_type=None,
    priority_weight_fairshare=None, priority_weight_age=None, priority_weight_job_size=None, priority_weight_partition=None, priority_weight_qos=None, priority_weight_tres=None, priority_max_age=None, priority_favor_small=None,
    scheduler_type=None, sched_interval=None, default_queue_depth=None, bf_interval=None, bf_window=None, bf_resolution=None, bf_window_linear=None, bf_max_job_test=None, bf_max_job_user=None, bf_job_part_count_reserve=None,
    preempt_type=None, preempt_exempt_time=None, youngest_first=None, requeue_delay=None]
  sim.policies.Fifo: ['*', interval='5m']
  sim.policies.Job: []
  sim.policies.Job.job_id: []
  sim.policies.Job.order: []
  sim.policies.Job.submit: []
  sim.policies.Job.gpus: []
  sim.policies.Job.user: []
  sim.policies.Job.account: []
  sim.policies.Job.priority: []
  sim.policies.Job.time_limit_s: []
  sim.policies.Job.min_runtime_s: []
  sim.policies.Job.preemptible: []
  sim.policies.Job.resumable: []
  sim.policies.Job.kind: []
  sim.policies.Job.qos: []
  sim.policies.Job.partition: []
  sim.policies.Job.gpu_type: []
  sim.policies.Kueue: ['*', interval='5m', manifests=None, queueing_strategy=None, within_cluster_queue=None, reclaim_within_cohort=None, borrow_within_cohort=None, max_priority_threshold=None, fair_sharing=None,
    preemption_strategies=None]
  sim.policies.Partition: ['*', interval='5m']
  sim.policies.Placement: [nodes, gpus]
  sim.policies.Plan: [placement, victims]
  sim.policies.Policy: ['*', interval='5m']
  sim.policies.Policy.schedule: [self, view]
  sim.policies.Policy.may_preempt: [self, job, victim, view]
  sim.policies.Policy.over_budget: [self, job]
  sim.policies.Policy.peer_group: [self, job]
  sim.policies.Policy.refuses: [self, job]
  sim.policies.Policy.begin: [self, view]
  sim.policies.Policy.on_queued: [self, job]
  sim.policies.Policy.on_started: [self, attempt]
  sim.policies.Policy.on_exposed: [self, attempt]
  sim.policies.Policy.on_stopped: [self, attempt, now]
  sim.policies.Policy.on_capacity: [self, gpus, now]
  sim.policies.Policy.requeue_delay_s: []
  sim.policies.Policy.interval: []
  sim.policies.Policy.steady: []
  sim.policies.Policy.uses_time_limits: []
  sim.policies.Policy.memory_s: []
  sim.policies.Policy.assumptions: [self]
  sim.policies.Priority: ['*', interval='5m']
  sim.policies.Reserve: [job, placement, time]
  sim.policies.Start: [job, placement, victims=(), protect_s=0, funded=True]
  sim.policies.Usage: [window, kind='sliding', borrowed_charge=1]
  sim.policies.Usage.start: [self, attempt, '*charged_to']
  sim.policies.Usage.stop: [self, attempt, now]
  sim.policies.Usage.of: [self, key, now]
  sim.policies.View: []
  sim.policies.View.now: []
  sim.policies.View.queue: []
  sim.policies.View.running: []
  sim.policies.View.epoch_s: []
  sim.policies.View.free_gpus: []
  sim.policies.View.free_on: [self, node]
  sim.policies.View.cluster: []
  sim.policies.View.accounts: []
  sim.policies.View.place: [self, job, free=None, at=0]
  sim.policies.View.plan: [self, job, candidates=(), at=None]
  sim.policies.View.may_look: [self, job]
  sim.policies.View.within_limits: [self, job, beside=None]
  sim.policies.View.run_time_s: [self, job]
  sim.policies.View.expected_run_s: [self, job]
  sim.policies.View.work_at_risk: [self, attempt]
  sim.policies.Wake: [time]
  sim.policies.to_seconds: [key, value, '*', positive=False, unlimited=False]
  sim.testing.check_policy: [policy, '*', traces=10, seed=0]
commands: [run, compare, sweep, check, inspect, explain, validate, report, collective, steptime, calibrate]
keys:
  default:
    trace.gpus: 1024
    trace.users: 150
    trace.span: 8w
    trace.load: null
    cluster.file: null
    cluster.topology: null
    cluster.nodes: null
    cluster.node_groups: []
    cluster.hold_to: [gpu_type, partition]
    cluster.gpu: h100
    cluster.gpus_per_node: null
    cluster.intra_link: null
    cluster.nvlink_nodes: null
    cluster.network: null
    cluster.nics_per_node: null
    cluster.nic_gbps: null
    cluster.nodes_per_rack: 16
    cluster.oversubscription: 2
    cluster.uplink_contention: false
    cluster.degraded_links: {}
    cluster.gpus_per_pcie_switch: 2
    cluster.sockets: 2
    cluster.gpudirect: true
    cluster.sharp: false
    cluster.copy_engines: false
    cluster.gpu_initiated: false
    cluster.measured: {}
    cluster.catalog: {}
    accounts.file: null
    accounts.unknown: null
    policy._target_: sim.policies.FairShare
    policy.interval: 5m
    policy.window: 7d
    policy.max_protection: 8h
    policy.margin: 1.1
    policy.usage: sliding
    policy.protect: funded
    policy.borrowed_charge: 1
    policy.preempt: true
    policy.rebalance_surplus: false
    policy.reserve: false
    placement.rule: best_fit
    assume.checkpoint_interval: 30m
    assume.restart_cost: 2m
    assume.checkpoint_save: 0s
    assume.storage_gbytes_per_s: 10
    assume.checkpoint_overhead: 0.05
    assume.non_resumable: 0
    assume.grace: 0s
    assume.abandon_after: 200
    assume.priorities: [0.2, 0.6, 0.2]
    assume.non_preemptible: 0
    assume.min_runtime: cap
    assume.time_limit: padded
    assume.maintenance: null
    assume.outages.failures_per_node_day: 0
    assume.outages.drains_per_node_day: 0
    assume.outages.repair: 8h
    assume.outages.patience: 4h
    assume.outages.evict_after: null
    assume.interactive.share: 0
    assume.interactive.busy: 0.2
    assume.interactive.restorable: false
    assume.interactive.on_cpu: 0
    assume.gaming.inflate: 0
    assume.gaming.inflate_final: null
    assume.gaming.protect: 0
    assume.gaming.split: 0
    assume.gaming.split_length: 8h
    assume.gaming.squat: 0
    assume.gaming.squat_gpus: 1
    assume.closed_loop: false
    assume.backlog: null
    assume.recorded_on: same
    assume.profiles.small.min_gpus: 1
    assume.profiles.small.params_b: 0.35
    assume.profiles.small.seq_len: 2048
    assume.profiles.small.micro_batch: 8
    assume.profiles.small.sharding: ddp
    assume.profiles.small.kernels: eager
    assume.profiles.medium.min_gpus: 8
    assume.profiles.medium.params_b: 1.3
    assume.profiles.medium.seq_len: 2048
    assume.profiles.medium.micro_batch: 8
    assume.profiles.medium.sharding: ddp
    assume.profiles.medium.kernels: eager
    assume.profiles.large.min_gpus: 32
    assume.profiles.large.params_b: 7
    assume.profiles.large.seq_len: 4096
    assume.profiles.large.micro_batch: 2
    assume.profiles.large.sharding: fsdp
    assume.profiles.llama3_8b.params_b: 8
    assume.profiles.llama3_8b.layers: 32
    assume.profiles.llama3_8b.hidden: 4096
    assume.profiles.llama3_8b.seq_len: 8192
    assume.profiles.llama3_8b.accumulation: 8
    assume.profiles.llama3_70b.params_b: 70
    assume.profiles.llama3_70b.layers: 80
    assume.profiles.llama3_70b.hidden: 8192
    assume.profiles.llama3_70b.seq_len: 8192
    assume.profiles.llama3_70b.tp: 4
    assume.profiles.llama3_70b.pp: 4
    assume.profiles.llama3_70b.cp: 2
    assume.profiles.llama3_70b.interleave: 5
    assume.profiles.llama3_70b.accumulation: 64
    assume.profiles.llama3_405b.params_b: 405
    assume.profiles.llama3_405b.layers: 126
    assume.profiles.llama3_405b.hidden: 16384
    assume.profiles.llama3_405b.seq_len: 8192
    assume.profiles.llama3_405b.tp: 8
    assume.profiles.llama3_405b.pp: 8
    assume.profiles.llama3_405b.cp: 2
    assume.profiles.llama3_405b.interleave: 8
    assume.profiles.llama3_405b.accumulation: 64
    assume.profiles.gpt3_175b.params_b: 175
    assume.profiles.gpt3_175b.layers: 96
    assume.profiles.gpt3_175b.hidden: 12288
    assume.profiles.gpt3_175b.seq_len: 2048
    assume.profiles.gpt3_175b.tp: 8
    assume.profiles.gpt3_175b.pp: 8
    assume.profiles.gpt3_175b.interleave: 3
    assume.profiles.gpt3_175b.accumulation: 64
    assume.profiles.mixtral_8x7b.params_b: 46.7
    assume.profiles.mixtral_8x7b.layers: 32
    assume.profiles.mixtral_8x7b.hidden: 4096
    assume.profiles.mixtral_8x7b.experts: 8
    assume.profiles.mixtral_8x7b.seq_len: 4096
    assume.profiles.mixtral_8x7b.ep: 8
    assume.profiles.mixtral_8x7b.pp: 4
    assume.profiles.mixtral_8x7b.accumulation: 32
    limits.gpus_per_user: null
    limits.jobs_per_user: null
    limits.gpus_per_account: null
    limits.jobs_per_account: null
    scenario: null
    seed: 0
    warmup: auto
    until: null
    exact_causes: false
    price: null
    replicates: 5
    shake: 60s
    resample: none
    workers: null
    cache: true
    max_replays: 10000
    objective: null
    require: null
    out: null
    report: true
    figures: false
    csv: false
  trace=lab: {}
  trace=lab_32: {trace.gpus: 32, trace.users: 10}
  trace=lab_88: {trace.gpus: 88, trace.users: 40}
  cluster=a100: {cluster.gpu: a100, cluster.nodes_per_rack: null}
  cluster=b200: {cluster.gpu: b200, cluster.nodes_per_rack: null}
  cluster=b300: {cluster.gpu: b300, cluster.nodes_per_rack: null}
  cluster=gb200: {cluster.gpu: gb200, cluster.nodes_per_rack: null}
  cluster=h100: {cluster.nodes_per_rack: null}
  cluster=h200: {cluster.gpu: h200, cluster.nodes_per_rack: null}
  cluster=lab: {}
  cluster=pcie: {cluster.gpu: a100, cluster.intra_link: pcie4, cluster.nics_per_node: 1, cluster.nic_gbps: 100, cluster.nodes_per_rack: null}
  cluster=v100: {cluster.gpu: v100, cluster.nodes_per_rack: null}
  policy=easy: {policy._target_: sim.policies.Easy}
  policy=fair_share: {}
  policy=fair_tree: {policy._target_: sim.policies.FairTree, policy.slurm_conf: null, policy.qos_file: null, policy.qos: null, policy.partitions: null, policy.priority_decay_half_life: null, policy.priority_calc_period: null,
    policy.enforce_limits: null, policy.priority_type: null, policy.priority_weight_fairshare: null, policy.priority_weight_age: null, policy.priority_weight_job_size: null, policy.priority_weight_partition: null,
    policy.priority_weight_qos: null, policy.priority_weight_tres: null, policy.priority_max_age: null, policy.priority_favor_small: null, policy.scheduler_type: null, policy.sched_interval: null, policy.default_queue_depth: null,
    policy.bf_interval: null, policy.bf_window: null, policy.bf_resolution: null, policy.bf_window_linear: null, policy.bf_max_job_test: null, policy.bf_max_job_user: null, policy.bf_job_part_count_reserve: null,
    policy.preempt_type: null, policy.preempt_exempt_time: null, policy.youngest_first: null, policy.requeue_delay: null}
  policy=fifo: {policy._target_: sim.policies.Fifo}
  policy=kueue: {policy._target_: sim.policies.Kueue, policy.manifests: null, policy.queueing_strategy: null, policy.within_cluster_queue: null, policy.reclaim_within_cohort: null, policy.borrow_within_cohort: null,
    policy.max_priority_threshold: null, policy.fair_sharing: null, policy.preemption_strategies: null}
  policy=partition: {policy._target_: sim.policies.Partition}
  policy=priority: {policy._target_: sim.policies.Priority}
  placement=best_fit: {}
  placement=first_fit: {placement.rule: first_fit}
  placement=pack: {placement.rule: pack, placement.max_wait: 0s}
  placement=spread: {placement.rule: spread}
  assume=default: {}
  assume=nothing:
    assume.checkpoint_interval: 0s
    assume.restart_cost: 0s
    assume.storage_gbytes_per_s: null
    assume.priorities: [1]
    assume.min_runtime: 0s
    assume.time_limit: exact
    assume.interactive.busy: 1
    assume.interactive.restorable: true
    assume.recorded_on: anywhere
  scenario=ai2_old: {policy._target_: sim.policies.Priority, assume.outages.failures_per_node_day: 0.0065, assume.outages.drains_per_node_day: 0.02, assume.outages.evict_after: 2d, assume.gaming.inflate: 1,
    assume.gaming.squat: 0.2, assume.backlog: 2.5, scenario: ai2_old}
  scenario=ai2_new: {assume.outages.failures_per_node_day: 0.0065, assume.outages.drains_per_node_day: 0.02, assume.outages.evict_after: 2d, assume.backlog: 2.5, scenario: ai2_new}
  trace.file=jobs.csv:
    trace.file: jobs.csv
    trace.format: null
    trace.fields: null
    trace.columns: {}
    trace.day_first: null
    trace.decimal: null
    trace.timezone: null
    trace.qos_priority: null
    trace.gpu_type: allocated
    trace.resource: gpu
    trace.since: null
    trace.before: null
    trace.accounts: null
    trace.partitions: null
    trace.anonymize: false
    cluster.nodes_per_rack: null
outputs:
  jobs: ['job_id: O', 'account: O', 'user: O', 'kind: O', 'gpus: i', 'priority: i', 'submit: i', 'eligible: i', 'duration: i', 'start: i', 'end: i', 'state: O', 'rejected_as: O', 'measured: b', 'busy: f',
    'part_of: O', 'preemptions: i', 'wait: i', 'wait_held: i', 'wait_policy: i', 'wait_outage: i', 'wait_fragmentation: i', 'wait_protection: i', 'wait_budget: i', 'wait_capacity: i']
  attempts: ['job_id: O', 'start: i', 'end: i', 'nodes: O', 'node_gpus: O', 'funded: b', 'protected_until: i', 'outcome: O', 'preempted_by: O', 'work_s: i', 'restart_s: i', 'save_s: i', 'lost_s: i', 'step_time_s:
      f', 'slowdown: f', 'algorithm: O', 'communication: f', 'unlimited: b', 'turn: i', 'handover_s: i', 'grace_s: i']
  waits: ['job_id: O', 'start: i', 'end: i', 'job_class: i']
  causes: ['job_class: i', 'start: i', 'end: i', 'cause: O', 'stranded_gpus: i']
  supply: ['time: i', 'free_gpus: i', 'largest_on_free: i', 'available_gpus: i', 'largest_on_available: i']
  reservations: ['job_id: O', 'made: i', 'due: i', 'nodes: O', 'node_gpus: O']
  outages: ['node: i', 'kind: O', 'start: i', 'emptied: i', 'end: i', 'needs_person: b']
  offline: ['time: i', 'repair_gpus: i', 'drain_gpus: i']
  gaming: ['job_id: O', 'user: O', 'tactics: O', 'delay: i', 'honest_delay: i']
  guests: ['job_id: O', 'host: O', 'gpus: i', 'submit: i', 'duration: i', 'start: i', 'end: i', 'interruptions: i', 'measured: b']
  accounts: ['account: O', 'since: i', 'weight: f', 'share: f', 'quota: i', 'usage_gpu_s: f']
  info: [version, policy, trace, digests, jobs_generated, warmup_s, span_end_s, end_s, rejected, assumptions, nodes_per_rack, node_names, node_gpus, replay_cpu_s, recorded, shaken, warnings, command]
  config: [trace, cluster, accounts, policy, placement, assume, limits, scenario, seed, warmup, until, exact_causes, price, replicates, shake, resample, workers, cache, max_replays, objective, require,
    out, report, figures, csv]
  metrics: [jobs_read, jobs_generated, jobs_skipped, jobs_finished, jobs_unfinished, jobs_abandoned, jobs_rejected, jobs_measured, wait_mean_s, wait_p50_s, wait_p90_s, wait_p99_s, wait_max_s, wait_gpu_weighted_s,
    first_wait_mean_s, first_wait_p90_s, bounded_slowdown, queued_share_held, queued_share_policy, queued_share_outage, queued_share_fragmentation, queued_share_protection, queued_share_budget, queued_share_capacity,
    utilization, goodput, idle_holding_share, restart_share, checkpoint_share, lost_share, placement_share, fragmentation, throughput_jobs_per_day, throughput_gpu_hours_per_day, offered_load, demand_mean,
    demand_peak, backlog_growth_gpus_per_day, preemptions, preemptions_max, evicted_gpus_per_gpu, lost_gpu_hours, restart_gpu_hours, fairness_worst, fairness_jain, burst_hours, burst_multiple, burst_served,
    node_failures, drains, repairs_needing_person, drain_mean_s, drain_p90_s, drain_max_s, attempts_failed, attempts_drained, outage_share, outage_gpu_hours, interactive_jobs, interactive_wait_mean_s, interactive_first_wait_p90_s,
    interactive_interrupted_share, interactive_lost_gpu_hours, gaming_gain_s, gaming_cost_s, gaming_resistance]
  load_trace: ['job_id: O', 'submit: i', 'duration: i', 'gpus: i', 'user: O', 'account: O', 'priority: i', 'min_runtime: i', 'resumable: b', 'kind: O']
  results: ['cell: O', 'policy: O', 'replicate: i', 'jobs_read: i', 'jobs_generated: i', 'jobs_skipped: i', 'jobs_finished: i', 'jobs_unfinished: i', 'jobs_abandoned: i', 'jobs_rejected: i', 'jobs_measured:
      i', 'wait_mean_s: f', 'wait_p50_s: f', 'wait_p90_s: f', 'wait_p99_s: f', 'wait_max_s: f', 'wait_gpu_weighted_s: f', 'first_wait_mean_s: f', 'first_wait_p90_s: f', 'bounded_slowdown: f', 'queued_share_held:
      f', 'queued_share_policy: f', 'queued_share_outage: f', 'queued_share_fragmentation: f', 'queued_share_protection: f', 'queued_share_budget: f', 'queued_share_capacity: f', 'utilization: f', 'goodput:
      f', 'idle_holding_share: f', 'restart_share: f', 'checkpoint_share: f', 'lost_share: f', 'placement_share: f', 'fragmentation: f', 'throughput_jobs_per_day: f', 'throughput_gpu_hours_per_day: f',
    'offered_load: f', 'demand_mean: f', 'demand_peak: f', 'backlog_growth_gpus_per_day: f', 'preemptions: i', 'preemptions_max: i', 'evicted_gpus_per_gpu: f', 'lost_gpu_hours: f', 'restart_gpu_hours: f',
    'fairness_worst: f', 'fairness_jain: f', 'burst_hours: f', 'burst_multiple: f', 'burst_served: f', 'node_failures: i', 'drains: i', 'repairs_needing_person: i', 'drain_mean_s: f', 'drain_p90_s: f',
    'drain_max_s: f', 'attempts_failed: i', 'attempts_drained: i', 'outage_share: f', 'outage_gpu_hours: f', 'interactive_jobs: i', 'interactive_wait_mean_s: f', 'interactive_first_wait_p90_s: f', 'interactive_interrupted_share:
      f', 'interactive_lost_gpu_hours: f', 'gaming_gain_s: f', 'gaming_cost_s: f', 'gaming_resistance: f', 'goodput_value: f', 'lost_cost: f']
  results by team: ['cell: O', 'policy: O', 'replicate: i', 'by: O', 'group: O', 'jobs: i', 'wait_mean_s: f', 'wait_p50_s: f', 'wait_p90_s: f', 'wait_p99_s: f', 'wait_max_s: f', 'wait_gpu_weighted_s: f',
    'preemptions: i', 'goodput_gpu_hours: f', 'lost_gpu_hours: f', 'fairness: f', 'goodput_value: f', 'lost_cost: f']
  differences: ['cell: O', 'baseline: O', 'metric: O', 'before: f', 'after: f', 'difference: f', 'margin: f', 'replicates: i', 'low: f', 'high: f', 'detectable: b']
