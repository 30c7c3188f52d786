"""Reads an Ending from an exception, or from a call of `close()`. See outcome.py for the whole."""

import dis
from types import FrameType

from plotcast.inputs.secrets import masked_text
from plotcast.publisher.monitor.exits import RawEnding, is_on_purpose, raw_ending
from plotcast.store.activity import Place
from plotcast.store.attributes import Ending

FINISHED, UNKNOWN = Ending(outcome="finished"), Ending(outcome="unknown")

_LONGEST_TEXT = 2000

_RETURNS = ("POP_EXCEPT", "RETURN_VALUE", "RETURN_CONST")
_ALWAYS_JUMP = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE", "JUMP_BACKWARD_NO_INTERRUPT")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_EXITS = ("exit", "_exit", "quit")


def ending_of(error: BaseException | None, caller: FrameType | None = None) -> Ending:
    """Returns the ending that `error` stands for. `caller` is the frame that reports it."""
    return to_ending(raw) if (raw := raw_ending(error, caller)) else FINISHED


def to_ending(raw: RawEnding) -> Ending:
    text = masked_text(raw["text"])[:_LONGEST_TEXT]
    return Ending(outcome=raw["outcome"], text=text, place=Place(**raw["place"]), time=raw["time"])


def ending_at_close(error: BaseException | None, caller: FrameType | None) -> Ending:
    """Returns the ending for a call of `close()`, during which `error` is being handled.

    `except StopIteration: pub.close()` has finished, and `finally: pub.close()` has not. Python
    shows the same exception to both, so the difference is read from what the handler does next.
    """
    if error is None or error.__traceback__ is None or is_on_purpose(error):
        return ending_of(error, caller)
    raises = _will_raise(error.__traceback__.tb_frame)
    return UNKNOWN if raises is None else ending_of(error if raises else None, caller)


def is_abandonment(error: BaseException | None) -> bool:
    """Whether `error` only says that a generator or task was given up, and not why."""
    return isinstance(error, GeneratorExit) or type(error).__name__ == "CancelledError"


def _will_raise(frame: FrameType) -> bool | None:
    """Returns whether the frame's handler lets its exception go on, or None if that depends.

    It follows every path through the bytecode, from the running instruction to the handler's end.
    A `finally` block and a `with` block end in RERAISE, and an `except` block in POP_EXCEPT. A
    `raise` or a failing `exit(…)` may come first.
    """
    code = list(dis.get_instructions(frame.f_code))
    index_of = {step.offset: place for place, step in enumerate(code)}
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
                waiting.append(index_of[step.argval])
    return ends.pop() if len(ends) == 1 else None


def _has_failing_argument(following: list[dis.Instruction]) -> bool:
    first = next(step for step in following if step.opname != "PUSH_NULL")
    return bool(first.argval) if first.opname in _CONSTANTS else "CALL" not in first.opname
