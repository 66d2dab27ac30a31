//! A linked program: its sizes, functions and code.

use std::fs;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use object::elf::{SHF_ALLOC, SHF_WRITE};
use object::{Architecture, Object, ObjectSection, ObjectSymbol, SectionFlags, SymbolKind};

use crate::instruction::Instruction;

pub struct Function {
    pub name: String,
    pub addresses: Range<u32>,
}

pub struct Image {
    /// Bytes of code, constants and the initial values of variables.
    pub flash: u32,
    /// Bytes of variables. The stack is not counted.
    pub ram: u32,
    /// In order of address.
    pub functions: Vec<Function>,
    file: Vec<u8>,
    /// Where the code is in `file`, and the address that it runs at.
    code: (Range<usize>, u32),
    thumb: bool,
}

impl Image {
    pub fn read(path: &Path) -> Result<Self> {
        let file = fs::read(path).with_context(|| path.display().to_string())?;
        let elf = object::File::parse(&*file)?;

        let (mut flash, mut ram) = (0, 0);
        for section in elf.sections() {
            let SectionFlags::Elf { sh_flags } = section.flags() else {
                continue;
            };
            let has = |flag| sh_flags & u64::from(flag) != 0;
            if has(SHF_ALLOC) && section.file_range().is_some() {
                flash += section.size() as u32;
            }
            if has(SHF_ALLOC) && has(SHF_WRITE) {
                ram += section.size() as u32;
            }
        }

        let mut functions = Vec::new();
        for symbol in elf.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
            let start = symbol.address() as u32 & !1;
            functions.push(Function {
                name: format!("{:#}", rustc_demangle::demangle(symbol.name()?)),
                addresses: start..start + symbol.size() as u32,
            });
        }
        functions.retain(|function| !function.addresses.is_empty());
        functions.sort_by_key(|function| function.addresses.start);

        let text = elf.section_by_name(".text").context("there is no code")?;
        let (offset, length) = text.file_range().context("there is no code")?;
        let code = (offset as usize..(offset + length) as usize, text.address() as u32);
        let thumb = elf.architecture() == Architecture::Arm;
        Ok(Self { flash, ram, functions, file, code, thumb })
    }

    pub fn function_at(&self, address: u32) -> Option<&Function> {
        let after = self.functions.partition_point(|function| function.addresses.start <= address);
        self.functions[..after].last().filter(|function| function.addresses.contains(&address))
    }

    pub fn function_named(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.name == name)
    }

    pub fn instruction_at(&self, address: u32) -> Instruction {
        let halfword = |address: u32| {
            let offset = address.checked_sub(self.code.1)? as usize;
            let bytes = self.file[self.code.0.clone()].get(offset..)?.first_chunk()?;
            Some(u16::from_le_bytes(*bytes))
        };
        let halves = [address, address + 2].map(|address| halfword(address).unwrap_or(0));
        if self.thumb { Instruction::from_thumb(halves) } else { Instruction::from_riscv(halves) }
    }

    /// The same program, with `wfi` for each `wfe` in the functions whose names begin `within`.
    pub fn with_wfi_for_wfe(&self, within: &str) -> Vec<u8> {
        const WFE: [u8; 2] = 0xBF20_u16.to_le_bytes();
        const WFI: [u8; 2] = 0xBF30_u16.to_le_bytes();
        let mut file = self.file.clone();
        for function in self.functions.iter().filter(|function| function.name.starts_with(within)) {
            let start = self.code.0.start + (function.addresses.start - self.code.1) as usize;
            let (halfwords, _) = file[start..][..function.addresses.len()].as_chunks_mut();
            halfwords.iter_mut().filter(|half| **half == WFE).for_each(|half| *half = WFI);
        }
        file
    }
}
