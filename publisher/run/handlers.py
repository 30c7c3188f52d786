"""Reads from a frame's bytecode whether its exception handler lets the exception go on."""

import dis
from types import FrameType

_RETURNS = ("POP_EXCEPT", "RETURN_VALUE", "RETURN_CONST")
_ALWAYS_JUMP = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE", "JUMP_BACKWARD_NO_INTERRUPT")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_EXITS = ("exit", "_exit", "quit")


def will_raise(frame: FrameType) -> bool | None:
    """Follows every path from the running instruction to the end of the handler that it is in.

    A `finally` block and a `with` block end in RERAISE, and an `except` block in POP_EXCEPT. A
    `raise` or a failing `exit(…)` may come first. Returns None if that depends on a condition.
    """
    code = list(dis.get_instructions(frame.f_code))
    place_of = {step.offset: place for place, step in enumerate(code)}
    waiting = [sum(step.offset <= frame.f_lasti for step in code)]
    seen, ends = set[int](), set[bool]()
    while waiting:
        if (place := waiting.pop()) in seen or place >= len(code):
            continue
        seen.add(place)
        step = code[place]
        if step.opname == "RERAISE":
            return True
        if step.opname == "RAISE_VARARGS":
            ends.add(True)
        elif step.opname in _RETURNS:
            ends.add(False)
        elif step.opname.startswith("LOAD_") and step.argval in _EXITS:
            ends.add(_has_failing_argument(code[place + 1 :]))
        else:
            if step.opname not in _ALWAYS_JUMP:
                waiting.append(place + 1)
            # Before 3.11, a SETUP_ instruction names the handler of an inner block as its target.
            if step.opcode in (*dis.hasjrel, *dis.hasjabs) and not step.opname.startswith("SETUP"):
                waiting.append(place_of[step.argval])
    return ends.pop() if len(ends) == 1 else None


def _has_failing_argument(following: list[dis.Instruction]) -> bool:
    first = next(step for step in following if step.opname != "PUSH_NULL")
    return bool(first.argval) if first.opname in _CONSTANTS else "CALL" not in first.opname
