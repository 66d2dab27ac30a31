//! One connection's RELP, with no I/O. A frame is `NUMBER COMMAND LENGTH[ DATA]` and a newline.

use std::{collections::VecDeque, io::Write};

pub const OFFERS: &[u8] = b"relp_version=0\nrelp_software=ship\ncommands=syslog";

#[derive(Default)]
pub struct Session {
    pub output: Vec<u8>,
    pub input: Vec<u8>,
    pub last_number: u32,
    pub unanswered: VecDeque<u32>,
    pub is_open: bool,
}

impl Session {
    pub fn send(&mut self, command: &str, data: &[u8]) {
        self.last_number = self.last_number % 999_999_999 + 1;
        self.unanswered.push_back(self.last_number);
        let space = if data.is_empty() { "" } else { " " };
        let _ = write!(self.output, "{} {command} {}{space}", self.last_number, data.len());
        self.output.extend(data.iter().chain(b"\n"));
    }

    /// Takes a whole answer: its command's place among the unanswered, and its text if it refuses.
    pub fn answer(&mut self) -> Result<Option<(usize, Option<String>)>, &'static str> {
        const GARBAGE: &str = "the server's answer is not RELP";
        let mut words = self.input.splitn(4, |byte| b" \n".contains(byte));
        let [Some(id), Some(command), Some(size), Some(rest)] = [(); 4].map(|()| words.next())
        else {
            return if self.input.len() < 64 { Ok(None) } else { Err(GARBAGE) };
        };
        let number = |word| str::from_utf8(word).ok()?.parse::<u32>().ok();
        let size = number(size).filter(|&size| size <= 4096).ok_or(GARBAGE)? as usize;
        let end = self.input.len() - rest.len() + size - usize::from(size == 0);
        let place = self.unanswered.iter().position(|&it| Some(it) == number(id));
        match (command, place, self.input.get(end)) {
            (b"serverclose", ..) => Err("the server is closing"),
            (b"rsp", Some(_), None) => Ok(None),
            (b"rsp", Some(place), Some(b'\n')) => {
                let data = Some(&rest[..size]).filter(|data| !data.starts_with(b"200"));
                let refusal = data.map(|data| data.escape_ascii().to_string());
                self.input.drain(..=end);
                Ok(self.unanswered.remove(place).map(|_| (place, refusal)))
            }
            _ => Err(GARBAGE),
        }
    }
}
