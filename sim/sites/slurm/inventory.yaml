# Every setting of Slurm's files, up to release 26.05, and what a replay makes of it.
# A name that is not here is reported as unknown. Names match in any case.
#
# modelled:           the replay follows it.
# fair_tree:          the replay follows it under policy=fair_tree, and under no other.
# irrelevant:         it changes no schedule.
# at_submission:      it only accepts or refuses a job. A trace holds the jobs that were accepted,
#                     so it is not reported, but `check` watches it. Its usual values are listed.
# not_modelled:       it is reported, unless it has one of the harmless values listed for it.
#                     `no` also stands for false and 0, and `unlimited` for infinite and -1.
# where_they_differ:  it is reported where the nodes of a partition differ. Its default is given.
# options:            its value is a list with commas, whose items are sorted in the same way.

cluster:
  modelled: >
    DefCpuPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode
  fair_tree: >
    FairShareDampeningFactor PreemptExemptTime PriorityCalcPeriod PriorityDecayHalfLife
    PriorityFavorSmall PriorityMaxAge PriorityUsageResetPeriod PriorityWeightAge
    PriorityWeightAssoc PriorityWeightFairshare PriorityWeightJobSize PriorityWeightPartition
    PriorityWeightQOS PriorityWeightTRES
  at_submission:
    GresTypes: ""
    EnforcePartLimits: "no"
    MaxArraySize: "1001"
    MaxJobCount: "10000"
  # ClusterName, BOOT_TIME and the cred_expire of AuthInfo are read, but set no rule by themselves.
  irrelevant: >
    AuthInfo BOOT_TIME ClusterName
    AccountingStorageBackupHost AccountingStorageExternalHost AccountingStorageHost
    AccountingStorageLoc AccountingStorageParameters AccountingStoragePass AccountingStoragePort
    AccountingStorageTRES AccountingStorageType AccountingStorageUser AccountingStoreFlags
    AccountingStoreJobComment AcctGatherEnergyType AcctGatherFilesystemType
    AcctGatherInfinibandType AcctGatherInterconnectType AcctGatherNodeFreq AcctGatherProfileType
    AuthAltParameters AuthAltTypes AuthType BackupAddr BackupController BatchStartTimeout
    BcastExclude BcastParameters BurstBufferParameters CacheGroups CertgenParameters CertgenType
    CertmgrParameters CertmgrType CheckpointType ChosLoc CliFilterParameters
    CommunicationParameters ControlAddr ControlMachine CoreSpecPlugin CpuFreqDef CpuFreqGovernors
    CredType CryptoType DataParserParameters DebugFlags DefaultStorageHost DefaultStorageLoc
    DefaultStoragePass DefaultStoragePort DefaultStorageType DefaultStorageUser DisableRootJobs
    EioTimeout EpilogMsgTime EpilogTimeout ExtSensorsFreq ExtSensorsType
    FederationParameters FirstJobId GetEnvTimeout GpuFreqDef GroupUpdateForce
    GroupUpdateTime HashPlugin HealthCheckInterval HealthCheckNodeState HealthCheckProgram
    HealthCheckTimeout HttpParserType InactiveLimit InteractiveStepOptions JobAcctGatherFrequency
    JobAcctGatherParams JobAcctGatherType JobCheckpointDir JobCompHost JobCompLoc JobCompParams
    JobCompPass JobCompPassScript JobCompPort JobCompType JobCompUser JobContainerType
    JobCredentialPrivateKey JobCredentialPublicCertificate JobFileAppend KeepAliveTime
    KillOnBadExit KillWait LaunchParameters LaunchType Layouts LicenseParameters LicensesUsed
    LogTimeFormat MailDomain MailProg MaxBatchRequeue MaxDBDMsgs MaxJobId
    MaxNodeCount MaxStepCount MaxTasksPerNode MCSParameters MemLimitEnforce MessageTimeout
    MetricsAuthUsers MetricsParameters MetricsType MinJobAge MpiDefault MpiParams
    MsgAggregationParams NamespaceType PluginDir PlugStackConfig PowerParameters PrEpParameters
    PrEpPlugins PriorityParameters PrioritySiteFactorParameters PrivateData ProctrackType Prolog
    PrologEpilogTimeout PrologFlags PrologSlurmctld PrologTimeout PropagatePrioProcess
    PropagateResourceLimits PropagateResourceLimitsExcept RebootProgram ReconfigFlags RequeueExit
    RequeueExitHold ResumeFailProgram ResumeProgram ResumeRate ResumeTimeout ResvEpilog
    ResvOverRun ResvProlog ReturnToService RoutePlugin SallocDefaultCommand SbcastParameters
    SchedulerAuth SchedulerPort SchedulerRootFilter SchedulerTimeSlice ScronParameters
    SlurmctldAddr SlurmctldDebug SlurmctldHost SlurmctldHttpAuthParameters SlurmctldLogFile
    SlurmctldPidFile SlurmctldPort SlurmctldPrimaryOffProg SlurmctldPrimaryOnProg
    SlurmctldSyslogDebug SlurmctldTimeout SlurmdDebug SlurmdHttpAuthParameters SlurmdLogFile
    SlurmdParameters SlurmdPidFile SlurmdPlugstack SlurmdPort SlurmdSpoolDir SlurmdSyslogDebug
    SlurmdTimeout SlurmdUser SlurmSchedLogFile SlurmSchedLogLevel SlurmUser SrunEpilog
    SrunPortRange SrunProlog StateSaveLocation SuspendExcNodes SuspendExcParts SuspendExcStates
    SuspendProgram SuspendRate SuspendTimeout SwitchParameters SwitchType TaskEpilog TaskPlugin
    TaskPluginParam TaskProlog TCPTimeout TLSParameters TLSType TmpFS TrackWCKey TreeWidth
    UnkillableStepProgram UnkillableStepTimeout UrlParserType UsePAM VSizeFactor WaitTime
    X11Parameters
    FRONT_END HASH_VAL MULTIPLE_SLURMD NEXT_JOB_ID SLURM_CONF SLURM_VERSION
  not_modelled:
    AllowSpecResourcesUsage: "no"
    BurstBufferType: burst_buffer/none
    CliFilterPlugins: cli_filter/none
    CompleteWait: "0"
    Epilog: ""  # a job's nodes stay busy while it runs, after the recorded end
    EpilogSlurmctld: ""
    FastSchedule: 1 2
    JobRequeue: "1"
    JobSubmitPlugins: ""
    Licenses: ""
    MaxMemPerCPU: 0 unlimited
    MaxMemPerNode: 0 unlimited
    MCSPlugin: mcs/none
    NodeFeaturesPlugins: ""
    OverTimeLimit: "0"
    PowerPlugin: power/none
    PrioritySiteFactorPlugin: site_factor/none
    SlurmctldPlugstack: ""
    SuspendTime: none unlimited
    TopologyPlugin: topology/none topology/default topology/flat
  options:
    AccountingStorageEnforce:
      modelled: all associations limits qos safe none 0 1 2
      irrelevant: nojobs nosteps wckeys
    DependencyParameters:
      irrelevant: disable_remote_singleton kill_invalid_depend max_depend_depth
    PreemptMode: &preempt_mode
      fair_tree: OFF REQUEUE
      irrelevant: CLUSTER
      not_modelled:
        CANCEL: ""
        CHECKPOINT: ""
        GANG: ""
        "ON": ""
        PRIORITY: ""
        SUSPEND: ""
        WITHIN: ""
    PreemptParameters:
      fair_tree: youngest_first
      irrelevant: send_user_signal suspend_grace_time
      not_modelled:
        min_exempt_priority: ""
        reclaim_licenses: ""
        reorder_count: "1"
        strict_order: ""
    PreemptType:
      fair_tree: preempt/none preempt/partition_prio preempt/qos
    PriorityFlags:
      fair_tree: >
        ACCRUE_ALWAYS CALCULATE_RUNNING FAIR_TREE MAX_TRES MAX_TRES_GRES NO_FAIR_TREE NO_NORMAL_ALL
        NO_NORMAL_ASSOC NO_NORMAL_PART NO_NORMAL_QOS NO_NORMAL_TRES SMALL_RELATIVE_TO_TIME
      not_modelled:
        DEPTH_OBLIVIOUS: ""
        INCR_ONLY: ""
    PriorityType:
      fair_tree: priority/basic priority/multifactor
    SchedulerParameters:
      fair_tree: >
        bf_interval bf_job_part_count_reserve bf_max_job_array_resv bf_max_job_test bf_max_job_user
        bf_resolution bf_window bf_window_linear default_queue_depth preempt_youngest_first
        requeue_delay sched_interval
      # Among these are the bounds on the schedulers' own time, which a replay takes to be none.
      irrelevant: >
        allow_zero_lic bb_array_stage_cnt bf_continue bf_max_time bf_topopt_iterations
        bf_yield_interval bf_yield_rpc_cnt bf_yield_sleep build_queue_timeout
        correspond_after_task_cnt disable_hetjob_steps disable_job_shrink disable_user_top
        enable_hetjob_steps Ignore_NUMA ignore_constraint_validation ignore_prefer_validation
        kill_invalid_depend max_depend_depth max_rpc_cnt max_sched_time
        max_script_size max_submit_line_size no_backup_scheduling no_env_cache
        nohold_on_prolog_fail reduce_completing_frag requeue_on_resume_failure
        requeue_setup_env_fail salloc_wait_nodes sbatch_wait_nodes spec_cores_first
        step_retry_count step_retry_time whole_hetjob whole_pack
      at_submission:
        max_array_tasks: ""
      not_modelled:
        assoc_limit_continue: ""
        assoc_limit_stop: ""
        batch_sched_delay: 0 1 2 3
        bf_allow_magnetic_slot: ""
        bf_busy_nodes: ""
        bf_hetjob_immediate: ""
        bf_hetjob_prio: ""
        bf_ignore_newly_avail_nodes: ""
        bf_licenses: ""
        bf_max_job_assoc: "0"
        bf_max_job_part: "0"
        bf_max_job_start: "0"
        bf_max_job_user_part: "0"
        bf_min_age_reserve: "0"
        bf_min_prio_reserve: "0"
        bf_node_space_size: ""
        bf_one_resv_per_job: ""
        bf_running_job_reserve: ""
        bf_topopt_enable: ""
        default_gbytes: ""
        defer: ""
        defer_batch: ""
        delay_boot: "0"
        enable_user_top: ""
        extra_constraints: ""
        max_switch_wait: "0"
        pack_serial_at_end: ""
        partition_job_depth: "0"
        preempt_reorder_count: "1"
        preempt_strict_order: ""
        sched_max_job_start: "0"
        sched_min_interval: 0 2
        time_min_as_soft_limit: ""
    SchedulerType:
      fair_tree: sched/backfill sched/builtin
    SelectType:
      modelled: select/cons_res select/cons_tres select/linear
      not_modelled:
        select/cray_aries: ""
    SelectTypeParameters:
      modelled: CR_Core CR_Core_Memory CR_CPU CR_CPU_Memory CR_Memory
      irrelevant: >
        CR_CORE_DEFAULT_DIST_BLOCK CR_NO_DIST_TOPO_BLOCK CR_ONE_TASK_PER_CORE CR_Pack_Nodes
        ONE_TASK_PER_SHARING_GRES OTHER_CONS_RES OTHER_CONS_TRES
      not_modelled:
        CR_Board: ""
        CR_Board_Memory: ""
        CR_LLN: ""
        CR_Socket: ""
        CR_Socket_Memory: ""
        ENFORCE_BINDING_GRES: ""
        LL_SHARED_GRES: ""
        MULTIPLE_SHARING_GRES_PJ: ""
    SlurmctldParameters:
      irrelevant: >
        allow_user_triggers cloud_dns cloud_reg_addrs conmgr_connect_timeout conmgr_max_connections
        conmgr_quiesce_timeout conmgr_read_timeout conmgr_threads conmgr_use_poll
        conmgr_wait_write_delay conmgr_write_timeout disable_triggers enable_async_reply
        enable_configless enable_job_state_cache enable_rpc_queue enable_stepmgr
        idle_on_node_suspend max_dbd_msg_action no_quick_restart node_reg_mem_percent
        power_save_interval power_save_min_interval preempt_send_user_signal reboot_from_controller
        reconfig_on_restart rl_bucket_size rl_enable rl_log_freq rl_refill_period rl_refill_rate
        rl_table_size user_resv_delete validate_nodeaddr_threads
      not_modelled:
        enable_expedited_requeue: ""
        max_powered_nodes: ""
    TopologyParam:
      irrelevant: RoutePart RouteTree
      not_modelled:
        BlockAsNodeRank: ""
        Dragonfly: ""
        SwitchAsNodeRank: ""
        TopoMaxSizeUnroll: ""
        TopoOptional: ""

NodeName:
  modelled: >
    NodeName Boards CoreSpecCount CoresPerSocket CPUs CpuSpecList Features Gres MemSpecLimit
    RealMemory Sockets SocketsPerBoard ThreadsPerCore Topology
    Partitions
  # From ActiveFeatures on, these are what scontrol adds.
  irrelevant: >
    BcastAddr CpuBind GresConf NodeAddr NodeHostname Parameters Port Reason TRESWeights
    ActiveFeatures AllocMem AllocTRES Arch AveWatts BootTime CapWatts CfgTRES ConsumedJoules
    CPUAlloc CPUEfctv CPUErr CPULoad CurrentWatts ExtSensorsJoules ExtSensorsTemp ExtSensorsWatts
    FreeMem GresDrain GresUsed InstanceId InstanceType LastBusyTime LowestJoules MCS_label
    NextState OS Owner ReservationName ResumeAfterTime SlurmdStartTime TLSCertLastRenewal
    TLSCertSet Version
  not_modelled:
    AutoResume: on yes true 1
    RestrictedCoresPerGPU: "0"
    SuspendTime: none unlimited
  where_they_differ:
    TmpDisk: "0"
    Weight: "1"
  options:
    State:
      modelled: DOWN DRAIN DRAINED FAIL FAILING FUTURE IDLE UNKNOWN
      not_modelled:
        CLOUD: ""

PartitionName:
  modelled: >
    PartitionName AllowAccounts AllowQos Default DefaultTime DefCpuPerGPU DefMemPerCPU DefMemPerGPU
    DefMemPerNode DenyAccounts DenyQos ExclusiveUser MaxNodes MaxTime MinNodes Nodes QOS State
    Topology
  fair_tree: Priority PriorityJobFactor PriorityTier TRESBillingWeights
  at_submission:
    AllocNodes: all
    Alternate: ""
    ReqResv: "no"
    RootOnly: "no"
  # From NodeSets on, these are what scontrol adds.
  irrelevant: >
    CpuBind DisableRootJobs Hidden ResumeTimeout SuspendTimeout
    NodeSets TotalCPUs TotalNodes TRES
  not_modelled:
    AllowGroups: all
    Exclusive: no node user
    ExclusiveTopo: "no"
    GraceTime: "0"
    LLN: "no"
    MaxCPUsPerNode: unlimited
    MaxCPUsPerSocket: unlimited
    MaxMemPerCPU: 0 unlimited
    MaxMemPerNode: 0 unlimited
    OverSubscribe: no exclusive  # FORCE only multiplies the CPUs
    OverTimeLimit: "0"
    PowerDownOnIdle: "no"
    SelectTypeParameters: ""
    SuspendTime: none unlimited
  options:
    PreemptMode: *preempt_mode

NodeSet:
  modelled: NodeSet Feature Nodes

DownNodes:
  modelled: DownNodes State
  irrelevant: Reason

FrontendName:
  irrelevant: >
    FrontendName AllowGroups AllowUsers DenyGroups DenyUsers FrontendAddr Port Reason State

PowerAction:
  irrelevant: PowerAction Location Program

gres.conf:
  modelled: Count File Files MultipleFiles Name NodeName Type
  irrelevant: AutoDetect Link Links
  not_modelled:
    Cores: ""  # a GPU's jobs need CPUs on its socket
    CPUs: ""
  options:
    Flags:
      modelled: all_sharing
      irrelevant: >
        amd_gpu_env CountOnly env_uuid intel_gpu_env no_gpu_env nvidia_gpu_env opencl_env
      not_modelled:
        explicit: ""
        one_sharing: ""

# Slurm's choice of nodes by these files is reported with TopologyPlugin, or with the topology.
topology.conf:
  modelled: BlockName Nodes RingName Switches SwitchName
  irrelevant: LinkSpeed
  not_modelled:
    BlockSizes: ""

topology.yaml:
  modelled: >
    block blocks children cluster_default flat name nodes regions ring rings switch switches
    topology torus3d toruses tree
  irrelevant: alpha_step_rank anchor anchor_seed anchor_spacing dims x y z
  not_modelled:
    block_sizes: ""
    enable_one_node_select: "no"
    placements: ""
