"""The passes and flags that compile a module as written, so that the run shares no optimisation with a normal one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

# The passes that each backend needs in order to run a module. All others are turned off, including any new one.
# On a backend that is not listed, only the barriers prevent optimisation. It keeps them until it schedules.
_NEEDED = {
    "cpu": frozenset(
        {
            # These remove annotations, and partition the module.
            "async-collective-custom-call-rewriter", "async-collective-replacer", "control-dep-rewriter",
            "nullary-function-wrap-inliner", "sharding-propagation", "sharding-remover", "shardy-xla",
            "spmd-partitioning", "strip-memory-placement-annotations",
            # These replace an op that has no kernel.
            "all_to_all_decomposer", "batchnorm_expander", "bitcast_dtypes_expander", "cholesky_expander",
            "comparison-expander", "convolution-group-converter", "cse_barrier_expander", "dynamic_padder",
            "eigh_expander", "elementary-function-expander", "gather_expander", "logistic-expander", "map-inline",
            "qr_expander", "rng-bit-generator-expander", "rng-expander", "scan_expander", "scatter_expander",
            "select_and_scatter_expander", "shuffle-expander", "stochastic_convert_decomposer", "topk-decomposer",
            "triangular_solve_expander", "zero_sized_hlo_elimination",
            # These bring an op into the one form that its kernel takes.
            "batched_gather_scatter_normalizer", "broadcast_canonicalizer", "conditional-canonicalizer",
            "convolution-canonicalization", "dot_decomposer", "dynamic-dimension-simplifier", "dynamic-index-splitter",
            "gather_simplifier", "reduce-decomposer", "reshape-decomposer", "scatter_simplifier", "shape-canonicalizer",
            # A kernel cannot hold control flow, which a combiner may have.
            "call-inliner", "conditional-to-select", "embedded-while-loop-unroller",
            # These compute in a type that the backend has.
            "all-reduce-promotion", "change-op-data-type", "cpu-dot-algorithm-rewriter", "float-normalization",
            "operand_upcaster", "result_caster", "sub-byte-size-setter",
            # These give each op its kernel and its buffers.
            "copy-insertion", "dce", "flatten-call-graph", "fusion-wrapper", "layout-assignment", "tuple-simplifier",
        }
    ),
    "gpu": frozenset(
        {
            # These remove annotations, and partition the module.
            "async-collective-custom-call-rewriter", "convert-memory-placement-to-internal-annotations",
            "cudnn-custom-call-converter", "erase-xla-late-frontend-attributes", "legalize-collective-domain",
            "nullary-function-wrap-inliner", "sharding-propagation", "sharding-remover",
            "shardy-manual-computation-inliner", "shardy-xla", "spmd-partitioning",
            # These carry out a request to keep arrays on the host, or to compute there.
            "hlo_host_device_type_call_wrapper", "host-memory-transfer-asyncifier", "host-offload-legalize",
            "host-offloader", "host-offloading-prepare-convert-to-custom-call", "host_compute_asyncifier",
            # These replace an op that has no kernel.
            "batchnorm_expander", "bitcast_dtypes_expander", "block-scaling-rewriter", "cholesky_expander",
            "comparison-expander", "cse_barrier_expander", "dynamic_padder", "eigh_expander",
            "elementary-function-expander", "gather_expander", "gpu_scatter_expander", "logistic-expander",
            "qr_expander", "ragged_dot_rewriter", "rng-bit-generator-expander", "rng-expander", "scaled-dot-rewriter",
            "scan_expander", "scatter_expander", "select_and_scatter_expander", "stable-sort-expander",
            "stochastic_convert_decomposer", "topk-decomposer", "zero_sized_hlo_elimination",
            # These hand an op to the library that has its only kernel.
            "conv-padding-legalization", "conv-rewriter", "convolution-pred-expander", "triangular-solve-rewriter",
            # These bring an op into the one form that its kernel takes.
            "batched_gather_scatter_normalizer", "broadcast_canonicalizer", "call-inliner", "conditional-canonicalizer",
            "dynamic-dimension-simplifier", "dynamic-index-splitter", "gather_simplifier", "layout_normalization",
            "ragged-all-to-all-canonicalizer", "reduce-decomposer", "reduction-degenerate-dim-remover",
            "reduction-dimension-grouper", "reduction-layout-normalizer", "reshape-decomposer", "scatter_simplifier",
            "tree-reduction-rewriter", "variadic-op-splitter",
            # These compute in a type that the backend has.
            "all-reduce-promotion", "dot-algorithm-rewriter", "float-normalization", "operand_converter",
            "operand_upcaster", "result_caster", "sub-byte-collective-normalization", "sub-byte-size-setter",
            # These give each op its kernel, its buffers and its turn.
            "async-collective-creator", "collectives-schedule-linearizer", "config-assigner", "copy-insertion", "dce",
            "flatten-call-graph", "fusion-wrapper", "gpu-convert-async-collectives-to-sync", "layout-assignment",
            "loop-schedule-linearizer", "sanitize-constant-names", "tuple-simplifier",
        }
    ),
}  # fmt: skip
_PER_TYPE_PASS = "float-normalization"

OPTIONS: Mapping[str, Any] = {
    "xla_allow_excess_precision": False,
    "xla_backend_optimization_level": 0,
    "xla_cpu_enable_fast_math": False,
    "xla_cpu_enable_fast_min_max": False,
    "xla_gpu_enable_fast_min_max": False,
}

LIBRARIES_OFF: Mapping[str, Any] = {
    "xla_cpu_experimental_onednn_custom_call": False,
    "xla_cpu_experimental_onednn_fusion_type": "",
    "xla_cpu_experimental_xnn_fusion_type": "",
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_use_onednn": False,
    "xla_cpu_use_xnnpack": False,
}
"""The flags that let passes and code generation hand ops to a library. A version of XLA may lack any of them."""


def has_list(platform: str) -> bool:
    """Whether the passes that this backend needs are known."""
    return platform in _NEEDED


def optional(passes: Iterable[str], platform: str) -> tuple[str, ...]:
    """Those of a backend's passes that it can run without."""
    kinds = {name: _PER_TYPE_PASS if name.startswith(_PER_TYPE_PASS) else name for name in passes}
    return tuple(sorted(name for name, kind in kinds.items() if kind not in _NEEDED[platform]))
