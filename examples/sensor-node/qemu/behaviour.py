#!/usr/bin/env python3
"""Plays a Modbus master to the node. Usage: behaviour.py QEMU_BUILD BOARD_BUILD"""

import contextlib
import subprocess
import sys

from node import READ, WRITE, Node, frame, until

DEVICE, FAULT_DRILL, WEDGE_DRILL = 0x10, 0x11, 0x12
STATS = 4


def check(claim, found, expected):
    if found != expected:
        sys.exit(f"FAIL {claim}: {found!r}, not {expected!r}")
    print("ok  ", claim, flush=True)


def exit_status(node):
    """Wedges a handler, which can be done twice with no harm, and gives QEMU a second to exit."""
    try:
        node.send(frame(WRITE, WEDGE_DRILL, 0))
        return [node.qemu.wait(1)]
    except subprocess.TimeoutExpired:
        return None
    except BrokenPipeError:
        return [node.qemu.wait()]


def with_stand_ins(node):
    now = node.registers_once(lambda it: it["sequence"] >= 5, "too few readings")
    check("the driver's reading is in the registers",
          (now["temperature"], now["humidity"]), (0xBEEF, 0x6666))
    # A read can come between two subscribers' turns.
    node.registers_once(lambda it: it["modbus_saw"] == it["stats_saw"] == it["safety_saw"] != 0
                        and it["stats_count"] == it["sequence"], "the subscribers never agree")
    print("ok   three subscribers get each reading at one address")

    check("an unknown register is an exception", node.ask(READ, 99, 1), b"\x83\x02")
    # The same request again, so it has a reply if it is taken whole. That can happen if the host
    # stops QEMU for most of the pause.
    request = frame(READ, 99, 1)
    answers = (node.answer_to(request[:4], request[4:], pause=pause, rounds=1)
               for pause in (0.1, 1, 5, 5))
    check("a frame with a gap in it is ignored", None in answers, True)

    check("the device answers at the first try", node.ask(WRITE, DEVICE, 1)[3:], bytes([0, 101]))
    check("the device answers at the third try", node.ask(WRITE, DEVICE, 3)[3:], bytes([0, 103]))
    check("three silent tries are an exception", node.ask(WRITE, DEVICE, 9), b"\x86\x0b")
    check("that was seven commands", node.registers()["commands"], 7)

    node.ask(WRITE, FAULT_DRILL, 0)
    now = node.registers_once(lambda it: it["fault"], "no fault")
    check("a fault gets in when data fills every slot", (now["fault"], now["refused"]), (0x40, 1))
    check("it is handled before most of that data", now["backlog"] >= 3, True)

    node.registers_once(lambda it: it["feeds"] > now["feeds"] + 2, "the watchdog is not fed")
    print("ok   the watchdog is fed")
    [status] = until(lambda: exit_status(node), "the watchdog did not bite")
    check("the watchdog names a wedged handler", status, 32 + STATS)


def for_a_board(node):
    """With no semihosting, as on a board with no debugger. QEMU's I2C bus never interrupts, so the
    sampler is stuck and the node is soon reset: a reply can be cut short."""
    def ask():
        node.forget_input()
        node.send(frame(READ, 99, 1))
        with contextlib.suppress(ValueError):
            return node.reply(0.3)

    check("the board's build starts and answers", until(ask, "no reply"), b"\x83\x02")


if len(sys.argv) != 3:
    sys.exit(__doc__)
with Node(sys.argv[1], "-semihosting") as node:
    with_stand_ins(node)
with Node(sys.argv[2]) as node:
    for_a_board(node)
