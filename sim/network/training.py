"""A model and its parallel layout. `plan` makes the usual choice for each key that is not given."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from sim.model.errors import InputError
from sim.model.schema import Group, Kind, key, one_of, real, whole
from sim.network.hardware import Hardware

SHARDING = {"ddp": 0, "zero1": 12, "zero2": 14, "fsdp": 16}
"""How many of a parameter's 16 bytes are sharded: 12 of optimizer, 2 of gradient, 2 of weight."""
_STATE_BYTES = 16
_NARROWEST_HEAD = 16
_USUAL_LAYERS = {0.125: 12, 0.35: 24, 1.3: 24, 2.7: 32, 7: 32, 13: 40, 70: 80, 175: 96, 1000: 128}
"""By billions of parameters, in the GPT-3 and Llama families."""
_USUAL_TOKENS = 8192
"""Tokens in a micro-batch."""
_LAYOUT = ["params_b", "layers", "hidden", "experts", "experts_per_token", "seq_len", "precision"]
_LAYOUT += ["recompute", "kernels", "tp", "pp", "cp", "ep", "dp", "interleave", "sharding"]
_LAYOUT += ["global_batch", "micro_batch", "bucket_mb"]
_COUNT, _SIZE = whole(1, 10**8), real(0.000001, 1_000_000)


def _choice(*options: str, **aliases: str) -> Kind:
    return one_of(*options, spelling=lambda value: aliases.get(text := str(value).lower(), text))


class ModelKeys(Group):
    """What is trained and how, on any number of GPUs. `plan` chooses what is left null."""

    params_b: float = key(None, _SIZE, "Billions of parameters.")
    layers: int = key(None, _COUNT, "The depth. Null: as in GPT-3 or Llama at that size.")
    hidden: int = key(None, _COUNT, "The hidden width. Null: what the size implies.")
    experts: int = key(None, _COUNT, "In a layer. Null: dense, or 8 or more if ep is above 1.")
    experts_per_token: int = key(None, _COUNT, "Active experts. Null: 2, if there are any.")
    seq_len: int = key(None, _COUNT, "Tokens in a sequence. Null: 4,096.")
    precision: str = key(None, _choice("bf16", "fp16", "fp8"), "Of the arithmetic. Null: bf16.")
    recompute: str = key(
        None, _choice("none", "selective", "full"), "Activations computed twice. Null: none."
    )
    kernels: str = key(
        None, _choice("unfused", "eager", "tuned"), "How fused. Null: by precision and sharding."
    )
    tp: int = key(None, _COUNT, "The degree of tensor parallelism.")
    pp: int = key(None, _COUNT, "Pipeline stages.")
    cp: int = key(None, _COUNT, "The degree of context parallelism.")
    ep: int = key(None, _COUNT, "The degree of expert parallelism.")
    interleave: int = key(None, _COUNT, "Virtual pipeline stages on each GPU.")
    sharding: str = key(
        None, _choice(*SHARDING, none="ddp", zero3="fsdp"), "Of state. Null: zero1, or else fsdp."
    )
    micro_batch: int = key(None, _COUNT, "Sequences in a micro-batch.")
    accumulation: int = key(None, _COUNT, "Micro-batches in a step.")
    bucket_mb: float = key(None, _SIZE, "The size of a bucket of gradients, in MB.")

    def completed(self, prefix: str, given: Mapping[str, Any]) -> Self:
        if given.get("params_b") is None:
            raise InputError(
                f"{prefix}params_b is needed: the model's size in billions of parameters."
            )
        return self


class Training(ModelKeys):
    """A transformer on `tp` × `cp` × `dp` × `pp` GPUs. Each `ep` replicas share the experts."""

    gpus: int = key(None, whole(1, 10**6), "The job's GPUs. Needed unless dp is given.")
    dp: int = key(None, whole(1, 10**6), "Data-parallel replicas. Null: the GPUs left over.")
    global_batch: int = key(None, _COUNT, "Sequences in a step, over all replicas.")

    def layout(self) -> dict[str, Any]:
        """Return the keys that `plan` settles, in the order in which they are shown."""
        return {name: getattr(self, name) for name in _LAYOUT}

    @property
    def micro_batches(self) -> float:
        """How many micro-batches each replica runs in a step."""
        return math.ceil(self.global_batch / self.dp) / self.micro_batch

    @property
    def expert_params(self) -> float:
        """Parameters in experts: all but the attention's projections, or 0 in a dense model."""
        attention = min(4 * self.layers * self.hidden**2, self.params_b * 1e9)
        return self.params_b * 1e9 - attention if self.experts > 1 else 0

    @property
    def active_params(self) -> float:
        idle = 1 - self.experts_per_token / self.experts
        return self.params_b * 1e9 - self.expert_params * idle

    def replicated(self) -> list[tuple[float, int]]:
        """List the parameters on one GPU before sharding, each with how many GPUs hold a copy."""
        dense, copies = self.params_b * 1e9 - self.expert_params, self.dp * self.cp
        kinds = [(dense, copies), (self.expert_params / self.ep, copies // self.ep)]
        return [(params / (self.tp * self.pp), count) for params, count in kinds if params]

    @property
    def state_gb(self) -> float:
        """Weights, gradients and optimizer state on one GPU. Activations come on top."""
        sharded = SHARDING[self.sharding]
        kept = _STATE_BYTES - sharded
        return sum(params * (kept + sharded / copies) for params, copies in self.replicated()) / 1e9


def memory_problem(training: Training, hardware: Hardware) -> str | None:
    has_gb, total_gb = hardware.spec["memory_gb"], training.params_b * _STATE_BYTES
    if training.state_gb <= has_gb:
        return None
    return (
        f"At {_STATE_BYTES} bytes a parameter, {training.params_b:g}B needs {total_gb:,.0f} GB, so "
        f"at least {math.ceil(total_gb / has_gb):,} GPUs of {has_gb:g} GB. This layout puts "
        f"{training.state_gb:,.0f} GB on each."
    )


def plan(asked: Training, hardware: Hardware) -> Training:
    """Fill in the null keys. Raises InputError if the layout is impossible."""
    t = _with_degrees(_with_shape(asked), hardware)
    if t.pp * t.interleave > t.layers:
        raise InputError(
            f"pp={t.pp} × interleave={t.interleave} is more than the {t.layers} layers."
        )
    if t.tp > max(1, t.hidden // _NARROWEST_HEAD) or (asked.hidden and t.hidden % t.tp):
        raise InputError(f"tp={t.tp} cannot split a hidden width of {t.hidden}.")
    if t.experts % t.ep or t.experts_per_token > t.experts:
        raise InputError(
            f"experts={t.experts} must be a multiple of ep={t.ep}, and at least "
            f"experts_per_token={t.experts_per_token}."
        )
    # Runs in fp16 date from before fused attention, and zero2 and fsdp suggest plain PyTorch.
    kernels = "eager" if t.sharding in ("zero2", "fsdp") else "tuned"
    t = _with_batches(t).replace(
        precision=t.precision or "bf16",
        recompute=t.recompute or "none",
        kernels=t.kernels or ("unfused" if t.precision == "fp16" else kernels),
        sharding=t.sharding or "zero1",
        bucket_mb=t.bucket_mb or 2 * max(40, t.dp),  # as Megatron-LM does
    )
    return t.replace(sharding="fsdp") if not asked.sharding and memory_problem(t, hardware) else t


def rescaled(t: Training, gpus: int) -> Training | None:
    """The same model, layout and global batch, with more or fewer replicas; None if there is none.

    Fewer replicas run more micro-batches each, and no micro-batch grows.
    """
    dp, left_over = divmod(gpus, t.tp * t.pp * t.cp)
    if left_over or dp * t.cp % t.ep or not 1 <= dp <= t.global_batch:
        return None
    each = math.ceil(t.global_batch / dp)
    micro_batch = math.ceil(each / math.ceil(each / t.micro_batch))
    return t if gpus == t.gpus else t.replace(gpus=gpus, dp=dp, micro_batch=micro_batch)


def _with_shape(t: Training) -> Training:
    experts = t.experts or (math.lcm(t.ep, 8) if (t.ep or 1) > 1 else 1)
    per_layer = 4 + 8 * experts  # a layer has 4 h² parameters of attention, and 8 h² per expert
    dense_b, squares = t.params_b * 12 / per_layer, t.params_b * 1e9 / per_layer
    usual = np.interp(math.log(dense_b), np.log(list(_USUAL_LAYERS)), list(_USUAL_LAYERS.values()))
    stages = (t.pp or 1) * (t.interleave or 1)
    layers = t.layers or max(round(squares / t.hidden**2 if t.hidden else usual), stages)
    return t.replace(
        layers=layers,
        hidden=t.hidden or max(1, round(math.sqrt(squares / layers))),
        experts=experts,
        experts_per_token=t.experts_per_token or min(2, experts),
        seq_len=t.seq_len or 4096,
    )


def _with_degrees(t: Training, hardware: Hardware) -> Training:
    """Divide the GPUs among the kinds of parallelism. Spare GPUs go to tp, and then to pp."""
    if not t.gpus and not t.dp:
        raise InputError("gpus is needed: how many GPUs the job has.")
    tp, pp, cp, ep = (degree or 1 for degree in (t.tp, t.pp, t.cp, t.ep))
    gpus = t.gpus or tp * pp * cp * t.dp * (ep if t.dp % ep else 1)
    dp, can_grow = t.dp or gpus // (tp * pp * cp), not (t.tp and t.pp)
    if tp * pp * cp * dp * ep == gpus or (t.dp and can_grow and dp * cp % ep):
        dp *= ep  # some frameworks count dp without ep
    if not t.dp and can_grow and t.global_batch:
        most = t.global_batch // (t.micro_batch or 1)  # replicas that the batch can feed
        dp = next((n for n in range(min(dp, most), 0, -1) if dp % n == 0), dp)
    if dp and gpus % (tp * pp * cp * dp) == 0:
        spare = gpus // (tp * pp * cp * dp)
        if not t.tp:
            tp = spare if t.pp else math.gcd(spare, hardware.gpus_per_node)
            spare //= tp
        pp = t.pp or spare
    if tp * pp * cp * dp != gpus or dp * cp % ep:
        layout = f"tp={tp} × pp={pp} × cp={cp}"
        if tp * pp * cp * dp == gpus:
            wrong = f"ep={ep} does not divide dp × cp = {dp * cp}"
        elif t.dp:
            wrong = f"{layout} × dp={t.dp} does not make gpus={gpus}"
        else:
            wrong = f"{layout} does not divide gpus={gpus}"
        raise InputError(f"The layout is impossible: {wrong}.")
    interleave = (t.interleave or 1) if pp > 1 else 1
    return t.replace(gpus=gpus, tp=tp, pp=pp, cp=cp, ep=ep, dp=dp, interleave=interleave)


def _with_batches(t: Training) -> Training:
    micro = t.micro_batch or (1 if t.pp > 1 else max(1, _USUAL_TOKENS // t.seq_len))
    accumulation = t.accumulation or (4 * t.pp if t.pp > 1 else 1)
    batch = t.global_batch or t.dp * micro * accumulation
    micro = t.micro_batch or math.gcd(micro, math.ceil(batch / t.dp))
    if batch < t.dp or micro > math.ceil(batch / t.dp):
        raise InputError(
            f"global_batch={batch} is too small for {t.dp} replicas with micro_batch={micro}."
        )
    return t.replace(global_batch=batch, micro_batch=micro)
