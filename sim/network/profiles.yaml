# The default of assume.profiles. A job trains the profile that its `model` names, or else the
# last whose `min_gpus` it reaches.
small: {min_gpus: 1, params_b: 0.35, seq_len: 2048, micro_batch: 8, sharding: ddp, kernels: eager}
medium: {min_gpus: 8, params_b: 1.3, seq_len: 2048, micro_batch: 8, sharding: ddp, kernels: eager}
large: {min_gpus: 32, params_b: 7, seq_len: 4096, micro_batch: 2, sharding: fsdp}
llama3_8b: {params_b: 8, layers: 32, hidden: 4096, seq_len: 8192, accumulation: 8}
llama3_70b: {params_b: 70, layers: 80, hidden: 8192, seq_len: 8192, tp: 4, pp: 4, cp: 2, interleave: 5, accumulation: 64}
llama3_405b: {params_b: 405, layers: 126, hidden: 16384, seq_len: 8192, tp: 8, pp: 8, cp: 2, interleave: 8, accumulation: 64}
gpt3_175b: {params_b: 175, layers: 96, hidden: 12288, seq_len: 2048, tp: 8, pp: 8, interleave: 3, accumulation: 64}
mixtral_8x7b: {params_b: 46.7, layers: 32, hidden: 4096, experts: 8, seq_len: 4096, ep: 8, pp: 4, accumulation: 32}
