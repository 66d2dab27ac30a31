"""The node in a QEMU of its own, and a Modbus master on its UART."""

import os
import select
import struct
import subprocess
import time

SLAVE, READ, WRITE = 17, 3, 6
REGISTERS = """sequence temperature humidity modbus_saw stats_saw safety_saw stats_count fault
    backlog refused feeds commands wedged""".split()
# The most that anything may take, however busy the host is.
LIMIT_SECONDS = 120


def crc(data):
    value = 0xFFFF
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ (0xA001 if value & 1 else 0)
    return value


def frame(function, register, value):
    body = struct.pack(">BBHH", SLAVE, function, register, value)
    return body + struct.pack("<H", crc(body))


def until(look, what):
    """Calls `look` until it returns something."""
    end = time.monotonic() + LIMIT_SECONDS
    while not (found := look()):
        if time.monotonic() > end:
            raise TimeoutError(what)
    return found


class Node:
    def __init__(self, program, *options, line="stdio", stderr=None):
        # The node's time is counted in instructions while it runs, and is the host's while it sleeps.
        machine = "-machine microbit -display none -monitor none -serial chardev:line -icount shift=6"
        self.qemu = subprocess.Popen(
            ["qemu-system-arm", *machine.split(), "-chardev", f"{line},id=line",
             "-kernel", program, *options],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, bufsize=0)
        self.heard = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.qemu.kill()
        self.qemu.wait()

    def send(self, data):
        self.qemu.stdin.write(data)

    def reply(self, seconds):
        """The next reply, less its address and CRC, or None if it is not whole in that time."""
        end = time.monotonic() + seconds
        while len(self.heard) < self._length():
            if not select.select([self.qemu.stdout], [], [], max(0, end - time.monotonic()))[0]:
                return None
            more = os.read(self.qemu.stdout.fileno(), 1)
            if not more:
                raise EOFError(f"the node exited with {self.qemu.wait()}")
            self.heard += more
        whole, self.heard = self.heard, b""
        if whole[0] != SLAVE or crc(whole):
            raise ValueError(f"a bad reply: {whole.hex(' ')}")
        return whole[1:-2]

    def forget_input(self):
        self.heard = b""
        while select.select([self.qemu.stdout], [], [], 0)[0] and self.qemu.stdout.read(64):
            pass

    def _length(self):
        if len(self.heard) < 3 or self.heard[1] & 0x80:
            return 5
        return 5 + self.heard[2] if self.heard[1] == READ else 8

    def registers(self, others=None):
        """Reads them all, and asks again if need be: a busy host can put a gap in a frame.

        Replies to anything else go in the list `others`."""
        def ask():
            self.send(frame(READ, 0, len(REGISTERS)))
            while (reply := self.reply(0.3)) and reply[0] != READ:
                others.append(reply)
            return reply

        values = struct.unpack(f">{len(REGISTERS)}H", until(ask, "no reply to a read")[2:])
        return dict(zip(REGISTERS, values))

    def registers_once(self, test, what):
        return until(lambda: test(now := self.registers()) and now, what)

    def answer_to(self, *pieces, pause=0, rounds=8):
        """Sends a request once. None means that there was no reply in so many of the watchdog's
        rounds, which stand still while the host does. The slowest reply takes two, or five if the
        host stops QEMU at each of its waits."""
        for index, piece in enumerate(pieces):
            time.sleep(pause if index else 0)
            self.send(piece)
        replies, feeds = [], []

        def is_settled():
            if reply := self.reply(0.25):
                replies.extend([reply] if reply[0] != READ else [])
            if not replies:
                feeds.append(self.registers(replies)["feeds"])
            return replies or feeds[-1] >= feeds[0] + rounds

        until(is_settled, "the node's time stands still")
        return replies[0] if replies else None

    def ask(self, *request):
        """A request that must not be served twice is sent again only once it is known to be lost."""
        return until(lambda: self.answer_to(frame(*request)), f"no reply to {request}")
