//! A backup file: [`MAGIC`], and then each `BackupPart` after its length in 4 big-endian bytes.

use std::{
    fs::File,
    io::{self, BufReader, ErrorKind, Read, Seek, Write},
    path::Path,
};

use anyhow::{Result, anyhow, ensure};
use marchland_proto::v1::BackupPart;
use marchland_shared::public;
use prost::Message;

use super::session::bar;

const MAGIC: &[u8; 19] = b"marchland backup 1\n";
/// No part is larger than a gRPC message.
const PART_BYTES: u32 = 4 << 20;

pub fn write(file: &mut impl Write, part: &BackupPart) -> io::Result<()> {
    if part.number == 0 {
        file.write_all(MAGIC)?;
    }
    file.write_all(&(part.encoded_len() as u32).to_be_bytes())?;
    file.write_all(&part.encode_to_vec())
}

/// A backup that can be read more than once.
pub struct Archive(File);

impl Archive {
    /// What comes through a pipe is kept in a temporary file.
    pub fn open(path: &Path) -> Result<Self> {
        let mut source: Box<dyn Read> = match path {
            _ if path == "-" => Box::new(io::stdin()),
            _ if path.is_file() => return Ok(Self(File::open(path)?)),
            _ => Box::new(File::open(path)?),
        };
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut source, &mut copy)?;
        Ok(Self(copy))
    }

    /// Reads from the start, with a progress bar that says `doing`.
    pub fn read(&self, doing: &'static str) -> Result<Reader<impl Read>> {
        (&self.0).rewind()?;
        Reader::new(bar(doing, self.0.metadata()?.len())?.wrap_read(BufReader::new(&self.0)))
    }

    pub fn for_each_part(
        &self,
        doing: &'static str,
        mut take: impl FnMut(BackupPart) -> Result<()>,
    ) -> Result<()> {
        let mut reader = self.read(doing)?;
        std::iter::from_fn(|| reader.next_part().transpose()).try_for_each(|part| take(part?))
    }
}

/// Gives only parts that are whole and in order, and ends only after the last.
pub struct Reader<R> {
    file: R,
    backup_id: Option<String>,
    next: Option<u32>,
}

impl<R: Read> Reader<R> {
    pub fn new(mut file: R) -> Result<Self> {
        let mut magic = Vec::new();
        file.by_ref().take(MAGIC.len() as u64).read_to_end(&mut magic)?;
        ensure!(magic == MAGIC, "it is not a backup that this version of Marchland reads");
        Ok(Self { file, backup_id: None, next: Some(0) })
    }

    pub fn next_part(&mut self) -> Result<Option<BackupPart>> {
        let Some(number) = self.next else {
            ensure!(self.file.read(&mut [0])? == 0, "it has been altered: there is more after its end");
            return Ok(None);
        };
        let altered = || anyhow!("it has been altered or damaged, in part {number}");
        let mut length = [0; 4];
        self.fill(&mut length)?;
        let length =
            Some(u32::from_be_bytes(length)).filter(|length| *length <= PART_BYTES).ok_or_else(altered)?;
        let mut bytes = vec![0; length as usize];
        self.fill(&mut bytes)?;
        let part = BackupPart::decode(&*bytes).map_err(|_| altered())?;
        let id = self.backup_id.get_or_insert_with(|| part.backup_id.clone());
        let whole = part.sha256 == public::checksum(&part) && part.encode_to_vec() == bytes;
        ensure!(whole && part.number == number && part.backup_id == *id, altered());
        self.next = (!part.last).then_some(number + 1);
        Ok(Some(part))
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.file.read_exact(bytes).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => anyhow!("it is cut short"),
            _ => error.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(file: &[u8]) -> Result<usize> {
        let mut reader = Reader::new(file)?;
        std::iter::from_fn(|| reader.next_part().transpose())
            .try_fold(0, |count, part| part.map(|_| count + 1))
    }

    #[test]
    fn every_truncation_extension_and_flipped_bit_is_refused() {
        let mut file = Vec::new();
        for number in 0..3 {
            let part = BackupPart {
                backup_id: "b".into(),
                number,
                last: number == 2,
                data: vec![7; 9],
                sha256: Vec::new(),
            };
            write(&mut file, &BackupPart { sha256: public::checksum(&part), ..part }).unwrap();
        }
        assert_eq!(parts(&file).unwrap(), 3);
        assert!(parts(&[&file[..], &[0]].concat()).is_err());
        for at in 0..file.len() {
            assert!(parts(&file[..at]).is_err(), "cut at {at}");
            for bit in 0..8 {
                let mut altered = file.clone();
                altered[at] ^= 1 << bit;
                assert!(parts(&altered).is_err(), "bit {bit} of byte {at}");
            }
        }
    }
}
