//! Starts QEMU, and decides whether the program passed, failed or hung.

use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, thread};

use anyhow::{Context, Result, bail, ensure};
use wait_timeout::ChildExt;

#[derive(Clone, Copy)]
pub enum Board {
    Microbit,
    Mps2,
    Virt,
}

impl FromStr for Board {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "microbit" => Self::Microbit,
            "mps2-an385" => Self::Mps2,
            "virt" => Self::Virt,
            _ => bail!("there is no such board"),
        })
    }
}

/// The program was still running when its time was up.
#[derive(Debug)]
pub struct Hung(Duration);

impl fmt::Display for Hung {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hung: still running after {:?}", self.0)
    }
}

impl std::error::Error for Hung {}

/// One program on one board.
pub struct Machine {
    pub board: Board,
    pub program: PathBuf,
    pub argument: u32,
    pub harts: u32,
    pub limit: Duration,
    /// An instruction takes two to this power nanoseconds of the machine's time.
    pub shift: u32,
}

impl Machine {
    pub fn new(board: Board, program: PathBuf) -> Self {
        // At 128 ns, an instruction outlasts a tick of any timer, so each can be interrupted.
        let shift = 7;
        Self { board, program, argument: 0, harts: 1, limit: Duration::from_secs(120), shift }
    }

    /// Runs the program to its end, handing over each line that it prints.
    pub fn run(&self, on_line: impl FnMut(&str) + Send) -> Result<()> {
        let mut qemu = spawn(self.command().stdout(Stdio::piped()))?;
        let output = qemu.stdout.take().context("QEMU has no output")?;
        self.supervise(qemu, output, on_line)
    }

    /// Runs the program to its end, handing over QEMU's log of every instruction and interrupt.
    pub fn trace(&self, on_line: impl FnMut(&str) + Send) -> Result<()> {
        let mut command = self.command();
        let help = Command::new(command.get_program()).arg("-help").output()?;
        // QEMU 8.1 renamed this option, and 9.0 dropped the old name.
        if String::from_utf8_lossy(&help.stdout).contains("one-insn-per-tb") {
            command.args(["-accel", "tcg,one-insn-per-tb=on"]);
        } else {
            command.arg("-singlestep");
        }
        command.args(["-d", "exec,nochain,int"]).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut qemu = spawn(&mut command)?;
        let log = qemu.stderr.take().context("QEMU has no log")?;
        self.supervise(qemu, log, on_line)
    }

    fn command(&self) -> Command {
        let (program, machine): (_, &[_]) = match self.board {
            Board::Microbit => ("qemu-system-arm", &["microbit"]),
            Board::Mps2 => ("qemu-system-arm", &["mps2-an385"]),
            Board::Virt => ("qemu-system-riscv32", &["virt", "-bios", "none"]),
        };
        let mut command = Command::new(program);
        command.arg("-machine").args(machine).arg("-kernel").arg(&self.program);
        command.args(["-display", "none", "-serial", "none", "-monitor", "none"]);
        command.args(["-rtc", "clock=vm,base=1970-01-02"]).stdin(Stdio::null());
        command.args(["-semihosting-config", &format!("enable=on,arg={}", self.argument)]);
        // Counting instructions makes harts take turns, and then they do not race.
        match self.harts {
            1 => command.args(["-icount", &format!("shift={},sleep=off", self.shift)]),
            harts => command.args(["-smp", &harts.to_string()]),
        };
        command
    }

    fn supervise(
        &self,
        mut qemu: Child,
        output: impl Read + Send,
        mut on_line: impl FnMut(&str) + Send,
    ) -> Result<()> {
        let status = thread::scope(|scope| {
            scope.spawn(move || {
                for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
                    on_line(&String::from_utf8_lossy(&line));
                }
            });
            let status = qemu.wait_timeout(self.limit);
            if !matches!(status, Ok(Some(_))) {
                qemu.kill()?;
                qemu.wait()?;
            }
            status
        })?;
        let name = self.program.display();
        let status = status.ok_or(Hung(self.limit)).with_context(|| name.to_string())?;
        ensure!(status.success(), "{name}: failed with {status}");
        Ok(())
    }
}

fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))
}
