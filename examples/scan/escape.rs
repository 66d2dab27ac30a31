//! Paths as text that stays in its own line and column.

use std::fmt::{self, Display, Write};
use std::path::Path;

/// Shows a path with `\\`, `\t`, `\n`, `\r` and `\xNN` for whatever is not plain text, as
/// `printf %b` reads them. No two paths look alike, and none can steer a terminal.
pub struct Escaped<'a>(pub &'a Path);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.as_os_str().as_encoded_bytes().utf8_chunks() {
            for c in chunk.valid().chars() {
                match c {
                    '\\' | '\t' | '\n' | '\r' => c.escape_default().fmt(f)?,
                    c if is_unsafe(c) => hex(c.encode_utf8(&mut [0; 4]).as_bytes(), f)?,
                    c => f.write_char(c)?,
                }
            }
            hex(chunk.invalid(), f)?;
        }
        Ok(())
    }
}

/// Control characters, and Unicode's line separators and changes of direction.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn hex(bytes: &[u8], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    bytes.iter().try_for_each(|byte| write!(f, "\\x{byte:02x}"))
}
