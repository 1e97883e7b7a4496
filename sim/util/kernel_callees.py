"""A kernel that another kernel calls is only translated, and is compiled as part of its caller.

numba would optimise each one, make its machine code and wrap it for Python, and then do it all
again in every caller. That doubles the time of a first run.
"""

from __future__ import annotations

from types import FunctionType
from typing import Any

from llvmlite import ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.types.misc import unliteral


class Kernel(CPUDispatcher):
    """A compiled function, in whose place other kernels find a `_Callee`."""

    def __init__(self, function: FunctionType, options: dict[str, Any], inline: bool) -> None:
        self._callee = _Callee(
            function,
            targetoptions={**options, "no_cpython_wrapper": True, "forceinline": inline},
            pipeline_class=_Translator,
        )
        super().__init__(function, targetoptions=dict(options))

    @property
    def _numba_type_(self) -> Any:
        return self._callee._numba_type_


class _Callee(CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Take a constant as any other number, lest the kernel be translated once for each."""
        return super().get_call_template(tuple(map(unliteral, args)), kws)


class _Translator(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _CodeToLink(target.codegen(), "callee"), *others)


class _CodeToLink(JITCodeLibrary):
    """This library keeps its code for callers to link in, and has machine code for none of it."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True
        # numba stores each function's environment in a variable, so the variables need addresses.
        variables = JITCodeLibrary(self._codegen, self.name)
        module = variables.create_ir_module(self.name)
        for each in self._final_module.global_variables:
            if "NumbaEnv" in each.name:
                variable = ir.GlobalVariable(module, ir.IntType(64), each.name)
                variable.linkage, variable.initializer = "common", ir.IntType(64)(0)
        variables.add_ir_module(module)
        variables._finalize_final_module()
