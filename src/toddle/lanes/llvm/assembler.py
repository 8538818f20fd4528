"""From LLVM's text to an object file for this CPU. As a script it does that from stdin to stdout."""

import sys

from llvmlite import binding


def host_machine() -> binding.TargetMachine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_default_triple().create_target_machine(
        cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), opt=2, jit=True
    )


def assemble(source: str) -> bytes:
    return host_machine().emit_object(binding.parse_assembly(source, binding.create_context()))


if __name__ == "__main__":
    sys.stdout.buffer.write(assemble(sys.stdin.read()))
