"""From LLVM's text to an object file for this CPU. As a script it does that from stdin to stdout."""

import os
import sys

from llvmlite import binding

_OPTIONS_FOR_LONG_TEXTS = "-disable-machine-sink", "-grow-region-complexity-budget=1"
"""A long program is cut into hundreds of blocks. Moving instructions down to later ones only spills more registers, and
searching them all for a place to split a value's life takes long and gains nothing. LLVM's options hold for a whole
process, Numba included, so only the script sets them."""


def host_features() -> binding.FeatureMap:
    """Return this CPU's features. TODDLE_NO_AVX512=1 leaves AVX2 at most, so that its speed can be measured."""
    features = binding.get_host_cpu_features()
    if os.environ.get("TODDLE_NO_AVX512") == "1":
        features.update({name: False for name in features if name.startswith(("avx512", "avx10"))})
    return features


def host_machine() -> binding.TargetMachine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_default_triple().create_target_machine(
        cpu=binding.get_host_cpu_name(), features=host_features().flatten(), opt=2, jit=True
    )


def assemble(source: str) -> bytes:
    return host_machine().emit_object(binding.parse_assembly(source, binding.create_context()))


if __name__ == "__main__":
    for option in _OPTIONS_FOR_LONG_TEXTS:
        binding.set_option("", option)
    sys.stdout.buffer.write(assemble(sys.stdin.read()))
