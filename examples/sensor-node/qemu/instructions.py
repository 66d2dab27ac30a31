#!/usr/bin/env python3
"""Counts what each received byte costs, in QEMU's trace. Usage: instructions.py QEMU_BUILD LIMIT

A byte's count is every instruction of its interrupt, from the first to the return. It fails if any
is over LIMIT."""

import fcntl
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import termios
import time

from node import LIMIT_SECONDS, READ, Node, frame, until

# How soon the alarm is next to ring changes the cost, so each kind of byte is sent this many times.
TIMES = 6


class Debugger:
    """As much of GDB's remote protocol as stops and starts the machine."""

    def __init__(self, listener):
        self.socket, _ = listener.accept()
        self.socket.settimeout(LIMIT_SECONDS)

    def send(self, command):
        self.socket.sendall(f"${command}#{sum(command.encode()) % 256:02x}".encode())

    def answer(self):
        while (byte := self.socket.recv(1)) != b"#":
            if not byte:
                raise EOFError("QEMU has gone")
        self.socket.recv(2, socket.MSG_WAITALL)
        self.socket.sendall(b"+")

    def stop(self):
        self.socket.sendall(b"\x03")
        self.answer()

    def run_to(self, point):
        for command in (f"Z{point}", "c", f"z{point}"):
            self.send(command)
            self.answer()


def symbol(program, name):
    """Its address and size."""
    for line in subprocess.check_output(["nm", "--print-size", program], text=True).splitlines():
        if len(words := line.split()) == 4 and name in words[3]:
            return int(words[0], 16) & ~1, int(words[1], 16)
    sys.exit(f"there is no symbol {name}")


def put_in_uart(node):
    """For a machine that is stopped: returns once a frame's worth of bytes waits there."""
    def is_taken():
        time.sleep(0.001)
        return not any(fcntl.ioctl(node.qemu.stdin, termios.FIONREAD, bytes(4)))

    node.send(bytes(8))
    until(is_taken, "QEMU takes no input")


def send_requests(node):
    """Each byte finds the node asleep, as it does at 1200 baud."""
    def ask():
        for byte in frame(READ, 99, 1):
            node.send(bytes([byte]))
            time.sleep(0.004)
        return node.reply(0.3)

    for _ in range(TIMES):
        until(ask, "no reply")


def send_overtaking_bytes(node, debugger, program):
    """The dearest byte comes after a gap's timer has fired, and before the handler has heard it."""
    (alarm, _), (gap, size) = symbol(program, "TIMER0"), symbol(program, "sensor_node3GAP")
    debugger.stop()
    put_in_uart(node)
    for _ in range(TIMES):
        debugger.run_to(f"0,{alarm:x},2")
        debugger.run_to(f"2,{gap:x},{size:x}")
        put_in_uart(node)
    debugger.run_to(f"0,{alarm:x},2")


def received_bytes(trace):
    """For each, the instructions of its interrupt, and those from its start to the next one's."""
    count, inside, is_byte = 0, 0, False
    for line in trace:
        if line.startswith("Trace"):
            count += 1
        # QEMU logs an instruction before it runs it, and says afterwards if it did not.
        elif line.startswith(("Stopped execution", "cpu_io_recompile")):
            count -= 1
        elif "nrf51_uart_read addr 0x518 " in line:
            is_byte = True
        elif line.startswith("Exception return"):
            inside = count
        elif line.startswith("...taking pending"):
            if is_byte:
                yield inside, count
            count, is_byte = 0, False


def trace(program, folder):
    log, path = os.path.join(folder, "log"), os.path.join(folder, "gdb")
    # QEMU 8.1 renamed this option, and 9.0 dropped the old name.
    is_new = b"one-insn-per-tb" in subprocess.check_output(["qemu-system-arm", "-help"])
    options = ["-accel", "tcg,one-insn-per-tb=on"] if is_new else ["-singlestep"]
    options += ["-d", "exec,nochain,int,trace:nrf51_uart_read", "-D", log, "-semihosting"]
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        listener.settimeout(LIMIT_SECONDS)
        # The UART holds six bytes. A multiplexer holds more, and this one has no escape character.
        options += ["-S", "-gdb", f"unix:{path}", "-echr", "256"]
        with Node(program, *options, line="stdio,mux=on", stderr=subprocess.DEVNULL) as node:
            debugger = Debugger(listener)
            debugger.send("c")
            send_requests(node)
            send_overtaking_bytes(node, debugger, program)
            debugger.send("k")
            node.qemu.wait(LIMIT_SECONDS)
    with open(log) as lines:
        return list(received_bytes(lines))


if len(sys.argv) != 3:
    sys.exit(__doc__)
with tempfile.TemporaryDirectory() as folder:
    counts, to_next = zip(*trace(sys.argv[1], folder))
if len(counts) < 8 * (2 * TIMES + 1):
    sys.exit(f"the trace has only {len(counts)} received bytes")
requests, overtaking = counts[:-8 * (TIMES + 1)], counts[-8 * TIMES:]
print(f"instructions a received byte: {statistics.median_low(requests)} as a rule,",
      f"{max(requests)} at most in a request, {max(overtaking)} at most if the handler is late;",
      f"{statistics.median_low(to_next[:len(requests)])} as a rule from sleep to sleep")
if max(overtaking) <= statistics.median_low(requests[8::8]):
    sys.exit("no byte overtook a gap: the dearest took no more than a request's first")
if max(counts) > int(sys.argv[2]):
    sys.exit(f"a byte took {max(counts)} instructions, and the limit is {sys.argv[2]}")
