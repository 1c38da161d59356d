"""What a job trains and how it is laid out, with a practitioner's choices for the rest."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sim.model.errors import InputError
from sim.model.schema import Group, Kind, declared, key, one_of, real, whole
from sim.network.hardware import Hardware

SHARDING = {"ddp": 0, "zero1": 12, "zero2": 14, "fsdp": 16}
"""The bytes shared out, of a parameter's 16: 12 of optimizer, 2 of gradient and 2 of weight."""
_STATE_BYTES = 16
_LEAST_HEAD = 16
_USUAL_LAYERS = {0.125: 12, 0.35: 24, 1.3: 24, 2.7: 32, 7: 32, 13: 40, 70: 80, 175: 96, 1000: 128}
"""By billions of parameters, in the GPT-3 and Llama families."""
_USUAL_TOKENS = 8192
"""Tokens in a micro-batch."""
_COUNT, _SIZE = whole(1, 10**8), real(0.000001, 1_000_000)


def _choice(*options: str, **aliases: str) -> Kind:
    return one_of(*options, spelling=lambda value: aliases.get(text := str(value).lower(), text))


class ModelKeys(Group):
    """What is trained and how, on any number of GPUs. `plan` chooses what is left null."""

    params_b: float = key(None, _SIZE, "Billions of parameters.")
    layers: int | None = key(None, _COUNT, "Null: as in a GPT-3 or Llama model of that size.")
    hidden: int | None = key(None, _COUNT, "The hidden width. Null: what the size implies.")
    experts: int | None = key(None, _COUNT, "Null: dense, or at least 8 if ep is above 1.")
    experts_per_token: int | None = key(None, _COUNT, "Null: 2, if there are experts.")
    seq_len: int | None = key(None, _COUNT, "Tokens in a sequence. Null: 4,096.")
    precision: str | None = key(None, _choice("bf16", "fp16", "fp8"), "Null: bf16.")
    recompute: str | None = key(None, _choice("none", "selective", "full"), "Null: none.")
    kernels: str | None = key(
        None, _choice("unfused", "eager", "tuned"), "Null: goes by the precision and sharding."
    )
    tp: int | None = key(None, _COUNT, "The degree of tensor parallelism.")
    pp: int | None = key(None, _COUNT, "Pipeline stages.")
    cp: int | None = key(None, _COUNT, "The degree of context parallelism.")
    ep: int | None = key(None, _COUNT, "The degree of expert parallelism.")
    interleave: int | None = key(None, _COUNT, "Virtual pipeline stages on each GPU.")
    sharding: str | None = key(
        None, _choice(*SHARDING, none="ddp", zero3="fsdp"), "Null: zero1 if it fits, else fsdp."
    )
    micro_batch: int | None = key(None, _COUNT, "Sequences in a micro-batch.")
    accumulation: int | None = key(None, _COUNT, "Micro-batches in a step.")
    bucket_mb: float | None = key(None, _SIZE, "The size of a bucket of gradients, in MB.")

    def completed(self, prefix: str, given: Mapping[str, Any]) -> Self:
        if given.get("params_b") is None:
            raise InputError(
                f"{prefix}params_b is needed: the model's size in billions of parameters."
            )
        return self


class TrainingKeys(ModelKeys):
    """A model on a number of GPUs."""

    gpus: int | None = key(None, whole(1, 10**6), "The job's GPUs. Needed unless dp is given.")
    dp: int | None = key(None, whole(1, 10**6), "Data-parallel replicas. Null: the GPUs left over.")
    global_batch: int | None = key(None, _COUNT, "Sequences in a step, over all replicas.")


FIELDS = tuple(declared(TrainingKeys))


@dataclass(frozen=True)
class Training:
    """A transformer on `tp` × `cp` × `dp` × `pp` GPUs. Each `ep` replicas share the experts."""

    params_b: float
    layers: int
    hidden: int
    experts: int
    experts_per_token: int
    seq_len: int
    precision: str
    recompute: str
    kernels: str
    tp: int
    pp: int
    cp: int
    ep: int
    dp: int
    interleave: int
    sharding: str
    global_batch: int
    micro_batch: int
    bucket_mb: float

    @property
    def gpus(self) -> int:
        return self.tp * self.pp * self.cp * self.dp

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
        shared = SHARDING[self.sharding]
        return (
            sum(p * (_STATE_BYTES - shared + shared / count) for p, count in self.replicated())
            / 1e9
        )


def memory_problem(training: Training, hardware: Hardware) -> str | None:
    has_gb, total_gb = hardware.spec["memory_gb"], training.params_b * _STATE_BYTES
    if training.state_gb <= has_gb:
        return None
    return (
        f"At {_STATE_BYTES} bytes a parameter, {training.params_b:g}B needs {total_gb:,.0f} GB, so "
        f"at least {math.ceil(total_gb / has_gb):,} GPUs of {has_gb:g} GB. This layout puts "
        f"{training.state_gb:,.0f} GB on each."
    )


def checked(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the typed value of each training key that is not null."""
    return {name: value for name, value in TrainingKeys.parse("", given) if value is not None}


def plan(given: Mapping[str, Any], hardware: Hardware) -> Training:
    """Lay out a model from its `checked` keys. Raises InputError if that is impossible."""
    shape, degrees = _shape(given), _degrees(given, hardware)
    if degrees["pp"] * degrees["interleave"] > shape["layers"]:
        raise InputError(
            f"pp={degrees['pp']} × interleave={degrees['interleave']} is more than the "
            f"{shape['layers']} layers."
        )
    if (
        degrees["tp"] > max(1, shape["hidden"] // _LEAST_HEAD)
        or given.get("hidden", 0) % degrees["tp"]
    ):
        raise InputError(f"tp={degrees['tp']} cannot split a hidden width of {shape['hidden']}.")
    if shape["experts"] % degrees["ep"] or shape["experts_per_token"] > shape["experts"]:
        raise InputError(
            f"experts={shape['experts']} must be a multiple of ep={degrees['ep']}, and at least "
            f"experts_per_token={shape['experts_per_token']}."
        )
    precision = given.get("precision", "bf16")
    training = Training(
        **shape,
        **degrees,
        **_batches(given, degrees, shape["seq_len"]),
        precision=precision,
        recompute=given.get("recompute", "none"),
        kernels=given.get("kernels", _usual_kernels(precision, given.get("sharding"))),
        sharding=given.get("sharding", "zero1"),
        bucket_mb=given.get("bucket_mb", 2 * max(40, degrees["dp"])),  # as Megatron-LM does
    )
    if "sharding" not in given and memory_problem(training, hardware):
        return replace(training, sharding="fsdp")
    return training


def _usual_kernels(precision: str, sharding: str | None) -> str:
    """fp16 marks the software before fused attention, and these shardings mark plain PyTorch."""
    if precision == "fp16":
        return "unfused"
    return "eager" if sharding in ("zero2", "fsdp") else "tuned"


def _shape(given: Mapping[str, Any]) -> dict[str, Any]:
    experts = given.get("experts", math.lcm(given["ep"], 8) if given.get("ep", 1) > 1 else 1)
    # A layer has 4 h² parameters of attention and 8 h² in each expert.
    per_layer = 4 + 8 * experts
    dense_b = given["params_b"] * 12 / per_layer
    usual = np.interp(math.log(dense_b), np.log(list(_USUAL_LAYERS)), list(_USUAL_LAYERS.values()))
    squares = given["params_b"] * 1e9 / per_layer
    layers = given.get("layers") or round(
        squares / given["hidden"] ** 2 if "hidden" in given else usual
    )
    layers = given.get("layers", max(layers, given.get("pp", 1) * given.get("interleave", 1)))
    return {
        "params_b": given["params_b"],
        "layers": layers,
        "hidden": given.get("hidden", max(1, round(math.sqrt(squares / layers)))),
        "experts": experts,
        "experts_per_token": given.get("experts_per_token", min(2, experts)),
        "seq_len": given.get("seq_len", 4096),
    }


def _degrees(given: Mapping[str, Any], hardware: Hardware) -> dict[str, Any]:
    tp, pp, cp, ep = (given.get(name, 1) for name in ("tp", "pp", "cp", "ep"))
    if "gpus" not in given and "dp" not in given:
        raise InputError("gpus is needed: how many GPUs the job has.")
    gpus = given.get("gpus") or tp * pp * cp * given["dp"] * (ep if given["dp"] % ep else 1)
    dp = given.get("dp", gpus // (tp * pp * cp))
    open_degrees = not {"tp", "pp"} <= given.keys()
    if tp * pp * cp * dp * ep == gpus or ("dp" in given and open_degrees and dp * cp % ep):
        dp *= ep  # some count dp without ep
    if "dp" not in given and open_degrees and "global_batch" in given:
        most = given["global_batch"] // given.get("micro_batch", 1)  # replicas that it can feed
        dp = next((n for n in range(min(dp, most), 0, -1) if dp % n == 0), dp)
    if dp and gpus % (tp * pp * cp * dp) == 0:
        rest = gpus // (tp * pp * cp * dp)
        if "tp" not in given:
            tp = math.gcd(rest, hardware.gpus_per_node) if "pp" not in given else rest
            rest //= tp
        pp *= rest if "pp" not in given else 1
    if tp * pp * cp * dp != gpus or dp * cp % ep:
        layout = f"tp={tp} × pp={pp} × cp={cp}"
        if tp * pp * cp * dp == gpus:
            wrong = f"ep={ep} does not divide dp × cp = {dp * cp}"
        elif "dp" in given:
            wrong = f"{layout} × dp={given['dp']} does not make gpus={gpus}"
        else:
            wrong = f"{layout} does not divide gpus={gpus}"
        raise InputError(f"The layout is impossible: {wrong}.")
    return {
        "tp": tp,
        "pp": pp,
        "cp": cp,
        "ep": ep,
        "dp": dp,
        "interleave": given.get("interleave", 1) if pp > 1 else 1,
    }


def _batches(given: Mapping[str, Any], degrees: Mapping[str, int], seq_len: int) -> dict[str, Any]:
    dp, pp = degrees["dp"], degrees["pp"]
    micro = given.get("micro_batch", 1 if pp > 1 else max(1, _USUAL_TOKENS // seq_len))
    accumulation = given.get("accumulation", 4 * pp if pp > 1 else 1)
    batch = given.get("global_batch", dp * micro * accumulation)
    if "micro_batch" not in given:
        micro = math.gcd(micro, math.ceil(batch / dp))
    if batch < dp or micro > math.ceil(batch / dp):
        raise InputError(
            f"global_batch={batch} is too small for {dp} replicas with micro_batch={micro}."
        )
    return {"global_batch": batch, "micro_batch": micro}
